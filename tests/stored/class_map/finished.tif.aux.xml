<PAMDataset>
  <PAMRasterBand band="1">
    <Description>Class</Description>
    <CategoryNames>
      <Category></Category>
      <Category>Land</Category>
      <Category></Category>
      <Category>Water</Category>
      <Category>Road</Category>
    </CategoryNames>
  </PAMRasterBand>
</PAMDataset>
