"""GeoParquet to PMTiles with tylertoo, at zooms 0 to 14."""

import sys

import tylertoo

tylertoo.convert(sys.argv[1], sys.argv[2], min_zoom=0, max_zoom=14)
