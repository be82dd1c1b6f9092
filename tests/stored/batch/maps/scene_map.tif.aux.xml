<PAMDataset>
  <PAMRasterBand band="1">
    <Description>Class</Description>
    <CategoryNames>
      <Category></Category>
      <Category>Water</Category>
      <Category>Forêt 森林</Category>
      <Category>Soil, 'bare'</Category>
      <Category>Unclassified</Category>
    </CategoryNames>
  </PAMRasterBand>
</PAMDataset>
