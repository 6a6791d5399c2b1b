<PAMDataset>
  <PAMRasterBand band="1">
    <Metadata>
      <MDI key="STATISTICS_MAXIMUM">255</MDI>
      <MDI key="STATISTICS_MEAN">79.147719132587</MDI>
      <MDI key="STATISTICS_MINIMUM">47</MDI>
      <MDI key="STATISTICS_STDDEV">14.694064257216</MDI>
      <MDI key="STATISTICS_VALID_PERCENT">100</MDI>
    </Metadata>
  </PAMRasterBand>
</PAMDataset>
