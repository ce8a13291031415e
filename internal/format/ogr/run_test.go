package ogr

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestGDALCannotReachAServerEvenIfADriverTries(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("GDAL asked for %s", r.URL) }))
	defer server.Close()
	t.Setenv("no_proxy", "127.0.0.1")
	for _, address := range []string{server.URL + "/a.geojson", "/vsicurl/" + server.URL + "/a.geojson"} {
		_, _, err := runWith(t.Context(), []string{"GeoJSON"}, "ogrinfo", "-ro", address)
		if errors.Is(err, ErrNotInstalled) {
			t.Skip("GDAL is not installed")
		} else if err == nil {
			t.Errorf("%s was opened", address)
		}
	}
}
