<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    {% if classes is defined %}
    <rasterrenderer type="paletted" band="1" alphaBand="{{ alpha }}" opacity="1">
      <colorPalette>
        {% for value, colour, opacity in classes %}
        <paletteEntry value="{{ value }}" label="{{ value }}" color="{{ colour }}" alpha="{{ opacity }}"/>
        {% endfor %}
      </colorPalette>
    </rasterrenderer>
    {% elif stops is defined %}
    {% set low, high = stops[0][0], stops[-1][0] %}
    <rasterrenderer type="singlebandpseudocolor" band="{{ band }}" alphaBand="{{ alpha }}" opacity="1" classificationMin="{{ low }}" classificationMax="{{ high }}">
      <minMaxOrigin><limits>None</limits></minMaxOrigin>
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" classificationMode="1" clip="0" minimumValue="{{ low }}" maximumValue="{{ high }}">
          {# The legend is drawn from the ramp, and the map from the items. #}
          <colorramp type="gradient" name="[source]">
            <Option type="Map">
              <Option type="QString" name="color1" value="{{ stops[0][1] }}"/>
              <Option type="QString" name="color2" value="{{ stops[-1][1] }}"/>
              <Option type="QString" name="stops" value="{% for _, colour in stops[1:-1] %}{{ loop.index / (loop.length + 1) }};{{ colour }}{{ ':' if not loop.last }}{% endfor %}"/>
            </Option>
          </colorramp>
          {% for value, colour in stops %}
          <item value="{{ value }}" label="{{ '%.4g' % value }}" color="{{ colour }}" alpha="255"/>
          {% endfor %}
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
    {% else %}
    <rasterrenderer type="multibandcolor" redBand="{{ bands[0] }}" greenBand="{{ bands[1] }}" blueBand="{{ bands[2] }}" alphaBand="{{ alpha }}" opacity="1">
      <minMaxOrigin><limits>None</limits></minMaxOrigin>
      {% if blank is defined %}
      <rasterTransparency><threeValuePixelList>
        <pixelListEntry red="{{ blank[0] }}" green="{{ blank[1] }}" blue="{{ blank[2] }}" percentTransparent="100"/>
      </threeValuePixelList></rasterTransparency>
      {% endif %}
      {% for colour in ("red", "green", "blue") %}
      <{{ colour }}ContrastEnhancement>
        <minValue>{{ ranges[loop.index0][0] }}</minValue>
        <maxValue>{{ ranges[loop.index0][1] }}</maxValue>
        <algorithm>StretchToMinimumMaximum</algorithm>
      </{{ colour }}ContrastEnhancement>
      {% endfor %}
    </rasterrenderer>
    {% endif %}
  </pipe>
</qgis>
