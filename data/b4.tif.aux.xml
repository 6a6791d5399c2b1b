<PAMDataset>
  <PAMRasterBand band="1">
    <Metadata>
      <MDI key="STATISTICS_MAXIMUM">255</MDI>
      <MDI key="STATISTICS_MEAN">59.235412867934</MDI>
      <MDI key="STATISTICS_MINIMUM">9</MDI>
      <MDI key="STATISTICS_STDDEV">23.02118042462</MDI>
      <MDI key="STATISTICS_VALID_PERCENT">100</MDI>
    </Metadata>
  </PAMRasterBand>
</PAMDataset>
