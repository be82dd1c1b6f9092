<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="paletted" band="1" opacity="1" alphaBand="-1">
      <colorPalette>
        <paletteEntry value="1" label="Land" color="#1f7a34" alpha="255" />
        <paletteEntry value="3" label="Water" color="#2f74d0" alpha="255" />
        <paletteEntry value="4" label="Road" color="#5c5c63" alpha="255" />
      </colorPalette>
    </rasterrenderer>
  </pipe>
</qgis>