package ogr

import (
	"context"
	"strconv"
)

// FetchWFS writes a feature type as a GeoPackage whose first column only numbers the rows. The service
// must be on 127.0.0.1, the one address that GDAL is allowed to reach. It returns GDAL's warnings.
func FetchWFS(ctx context.Context, service, featureType string, pageSize int, path string) (notices []string, err error) {
	settings := []string{"no_proxy=127.0.0.1", "OGR_WFS_PAGING_ALLOWED=ON", "OGR_WFS_PAGE_SIZE=" + strconv.Itoa(pageSize), "OGR_WFS_USE_STREAMING=NO"}
	_, warnings, err := runWithSettings(ctx, []string{"WFS", "GML", "GPKG", "Memory", "MEM"}, settings, "ogr2ogr",
		"-f", "GPKG", "-nln", "rows", "-lco", "SPATIAL_INDEX=NO", "-lco", "GEOMETRY_NAME=geometry", "-lco", "FID=firn_row_number",
		"-nomd", "-unsetFid", "-unsetFieldWidth", "-forceNullable", "-unsetDefault", path, "WFS:"+service, featureType)
	return noticesOf(warnings), err
}
