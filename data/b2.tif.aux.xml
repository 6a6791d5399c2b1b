<PAMDataset>
  <PAMRasterBand band="1">
    <Metadata>
      <MDI key="STATISTICS_MAXIMUM">255</MDI>
      <MDI key="STATISTICS_MEAN">67.574645089867</MDI>
      <MDI key="STATISTICS_MINIMUM">32</MDI>
      <MDI key="STATISTICS_STDDEV">16.392784318315</MDI>
      <MDI key="STATISTICS_VALID_PERCENT">100</MDI>
    </Metadata>
  </PAMRasterBand>
</PAMDataset>
