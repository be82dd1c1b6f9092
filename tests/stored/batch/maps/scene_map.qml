<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="paletted" band="1" opacity="1" alphaBand="-1">
      <colorPalette>
        <paletteEntry value="1" label="Water" color="#2f74d0" alpha="255" />
        <paletteEntry value="2" label="Forêt 森林" color="#1f7a34" alpha="255" />
        <paletteEntry value="3" label="Soil, 'bare'" color="#b08452" alpha="255" />
        <paletteEntry value="4" label="Unclassified" color="#9e9e9e" alpha="255" />
      </colorPalette>
    </rasterrenderer>
  </pipe>
</qgis>