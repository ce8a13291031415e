// Package servicetest stands in for ArcGIS, OGC API and WFS servers, with the faults that real ones have.
package servicetest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The paths that a [Service] answers at.
const (
	ArcGISService = "/arcgis/rest/services/City/FeatureServer"
	ArcGISLayer   = ArcGISService + "/0"
	OGCCollection = "/ogc/collections/places"
)

// Row is a point at (ID, 1) with a name.
type Row struct {
	ID   int
	Name string
}

// Rows returns those with the ids from 1 to count.
func Rows(count int) (rows []Row) {
	for id := 1; id <= count; id++ {
		rows = append(rows, Row{id, fmt.Sprint("place ", id)})
	}
	return rows
}

// Service serves one set of rows by each protocol. While requests may come, change it only in its hooks.
type Service struct {
	Rows []Row
	// Stated is the size of a page that ArcGIS announces, and Limit the size that every protocol keeps to.
	Stated, Limit int
	// Edited is ArcGIS's lastEditDate.
	Edited int
	// NoIDs refuses to list ids, NoCount leaves out numberMatched, and Cursors pages by tokens.
	NoIDs, NoCount, Cursors bool
	// Miscount is added to every count.
	Miscount int
	// Before, if set, runs first, and reports whether it has answered.
	Before func(w http.ResponseWriter, r *http.Request) bool
	// Spoil, if set, may change each page of rows.
	Spoil func(page []Row) []Row
	// Pages counts the pages of rows that were sent.
	Pages int

	mu sync.Mutex
}

type object = map[string]any

// Change edits the service between requests.
func (s *Service) Change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Before != nil && s.Before(w, r) {
		return
	}
	var answer object
	switch path := r.URL.Path; {
	case path == WFS:
		s.serveWFS(w, r)
		return
	case path == ArcGISService:
		answer = object{"tables": []object{{"id": 2, "name": "Owners / 2024"}}, "layers": []object{
			{"id": 0, "name": "Bus Stops"}, {"id": 1, "name": "Group", "type": "Group Layer", "subLayerIds": []int{0}}}}
	case strings.HasSuffix(path, "/query"):
		answer = s.query(r)
	case strings.HasPrefix(path, ArcGISService):
		answer = s.describe(path != ArcGISLayer)
	case path == "/ogc/collections":
		answer = object{"collections": []object{{"id": "places"}, {"id": "heights", "itemType": "coverage"}}}
	case path == OGCCollection:
		answer = object{"id": "places"}
	case path == OGCCollection+"/items":
		answer = s.items(r)
	default:
		http.NotFound(w, r)
		return
	}
	_ = json.NewEncoder(w).Encode(answer) // the client may have gone
}

func (s *Service) describe(isTable bool) object {
	layer := object{
		"type": "Feature Layer", "geometryType": "esriGeometryPoint", "maxRecordCount": cmp.Or(s.Stated, s.Limit),
		"extent": object{"spatialReference": object{"wkid": 102100}}, "editingInfo": object{"lastEditDate": s.Edited},
		"advancedQueryCapabilities": object{"supportsPagination": true},
		"fields":                    []object{{"name": "OBJECTID", "type": "esriFieldTypeOID"}, {"name": "name", "type": "esriFieldTypeString"}},
	}
	if isTable {
		layer["type"] = "Table"
	}
	return layer
}

func number(r *http.Request, name string) int {
	n, _ := strconv.Atoi(r.FormValue(name))
	return n
}

func (s *Service) page(rows []Row, offset, limit int) []Row {
	rows = rows[min(offset, len(rows)):]
	rows = slices.Clone(rows[:min(len(rows), cmp.Or(limit, s.Limit), s.Limit)])
	if s.Pages++; s.Spoil != nil {
		return s.Spoil(rows)
	}
	return rows
}

func (s *Service) query(r *http.Request) object {
	rows := s.Rows
	var first, last int
	if n, _ := fmt.Sscanf(r.FormValue("where"), "OBJECTID >= %d AND OBJECTID <= %d", &first, &last); n == 2 {
		rows = slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return row.ID < first || row.ID > last })
	}
	switch {
	case r.FormValue("returnCountOnly") == "true":
		return object{"count": len(rows) + s.Miscount}
	case r.FormValue("returnIdsOnly") == "true" && s.NoIDs:
		return object{"error": object{"code": 400, "message": "Unable to complete operation."}}
	case r.FormValue("returnIdsOnly") == "true":
		var ids []int
		for _, row := range slices.Backward(rows) {
			ids = append(ids, row.ID)
		}
		return object{"objectIds": ids}
	}
	features := []object{}
	for _, row := range s.page(rows, number(r, "resultOffset"), number(r, "resultRecordCount")) {
		features = append(features, object{"attributes": object{"OBJECTID": row.ID, "name": row.Name}, "geometry": object{"x": row.ID, "y": 1}})
	}
	return object{"features": features, "exceededTransferLimit": len(features) < len(rows), "spatialReference": object{"wkid": 102100, "latestWkid": 3857}}
}

func (s *Service) items(r *http.Request) object {
	offset, features := number(r, "offset")+number(r, "cursor"), []object{}
	for _, row := range s.page(s.Rows, offset, number(r, "limit")) {
		features = append(features, object{
			"type": "Feature", "id": row.ID, "properties": object{"name": row.Name}, "geometry": object{"type": "Point", "coordinates": []int{row.ID % 180, 1}}})
	}
	answer := object{"type": "FeatureCollection", "features": features}
	if !s.NoCount {
		answer["numberMatched"] = len(s.Rows) + s.Miscount
	}
	if next := offset + len(features); next < len(s.Rows) && len(features) > 0 {
		query, name := r.URL.Query(), "offset"
		if s.Cursors {
			name = "cursor"
		}
		query.Set(name, strconv.Itoa(next))
		answer["links"] = []object{{"rel": "next", "href": "items?" + query.Encode()}}
	}
	return answer
}
