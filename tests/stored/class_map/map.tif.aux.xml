<PAMDataset>
  <PAMRasterBand band="1">
    <Description>Class</Description>
    <CategoryNames>
      <Category></Category>
      <Category>Forêt 森林</Category>
      <Category>Soil</Category>
      <Category>Water</Category>
    </CategoryNames>
  </PAMRasterBand>
</PAMDataset>
