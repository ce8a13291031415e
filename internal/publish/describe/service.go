package describe

import "github.com/firn/firn/collection"

// Service is the address of the web service that a version follows, or "". That of a file or a database
// is not for publishing, since knowing it may be enough to read it.
func Service(view *collection.View) string {
	for _, asset := range view.Assets {
		if u := asset.Upstream; u != nil && u.Kind != "file" && u.Kind != "postgis" {
			return u.URL
		}
	}
	return ""
}
