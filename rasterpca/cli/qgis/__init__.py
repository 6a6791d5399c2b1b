"""`rasterpca qgis-plugin`, and in plugin/ the code that it packs for QGIS to run."""
