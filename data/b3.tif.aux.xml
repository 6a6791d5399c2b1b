<PAMDataset>
  <PAMRasterBand band="1">
    <Metadata>
      <MDI key="STATISTICS_MAXIMUM">255</MDI>
      <MDI key="STATISTICS_MEAN">64.358858101068</MDI>
      <MDI key="STATISTICS_MINIMUM">21</MDI>
      <MDI key="STATISTICS_STDDEV">21.587102668039</MDI>
      <MDI key="STATISTICS_VALID_PERCENT">100</MDI>
    </Metadata>
  </PAMRasterBand>
</PAMDataset>
