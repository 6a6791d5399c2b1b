<PAMDataset>
  {% if grid.is_on_map %}
  <SRS>{{ grid.crs or "" }}</SRS>
  <GeoTransform>{{ grid.transform.to_gdal() | join(", ") }}</GeoTransform>
  {% elif grid.gcps %}
  <GCPList Projection="{{ grid.crs or '' }}">
    {% for row, column, x, y, z in grid.gcps %}
    <GCP Id="{{ loop.index }}" Pixel="{{ column }}" Line="{{ row }}" X="{{ x }}" Y="{{ y }}" Z="{{ z }}"/>
    {% endfor %}
  </GCPList>
  {% endif %}
  {% if grid.rpcs %}
  <Metadata domain="RPC">
    {% for key, value in grid.rpcs.items() if value is not none %}
    <MDI key="{{ key | upper }}">{{ value if value is number else value | join(" ") }}</MDI>
    {% endfor %}
  </Metadata>
  {% endif %}
</PAMDataset>
