package follow

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"pgregory.net/rapid"

	"github.com/firn/firn/internal/follow/credentials"
	"github.com/firn/firn/internal/follow/web"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/testkit/servicetest"
)

func TestMain(m *testing.M) {
	web.FirstWait = time.Millisecond
	m.Run()
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// answers serves fixed texts, by the end of the path or by a part of the query.
func answers(texts ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for pair := range slices.Chunk(texts, 2) {
			if strings.HasSuffix(r.URL.Path, pair[0]) || strings.Contains(r.URL.RawQuery, pair[0]) {
				fmt.Fprint(w, pair[1])
				return
			}
		}
		http.NotFound(w, r)
	}
}

// fetched is a source as text: its columns, its CRS, and its rows in order.
type fetched struct {
	*Fetched
	columns, crs string
	rows         []string
	percents     []int64 // of its progress
}

func fetchAll(ctx context.Context, upstream history.Upstream) (got fetched, err error) {
	folder, err := os.MkdirTemp("", "firn-test-")
	if err != nil {
		return got, err
	}
	defer os.RemoveAll(folder)
	var mu sync.Mutex
	progress := func(_ string, done, total int64) {
		mu.Lock()
		defer mu.Unlock()
		got.percents = append(got.percents, 100*done/max(total, 1))
	}
	got.Fetched, err = Fetch(ctx, Request{Source: upstream, Folder: folder, Current: history.Description{Collection: "places"}, Progress: progress})
	if err != nil || got.Path == "" {
		return got, err
	}
	s, err := format.Open(ctx, got.Path, source.Options{})
	if err != nil {
		return got, err
	}
	defer s.Close()
	for _, field := range s.Schema.Fields() {
		got.columns += field.Name + ":" + field.Type.String() + " "
	}
	if s.Geo != nil {
		got.crs = s.Geo.PrimaryColumn().CRS.String()
	}
	err = s.Read(ctx, func(batch arrow.RecordBatch) (err error) {
		mu.Lock()
		defer mu.Unlock()
		for row := range int(batch.NumRows()) {
			var text []byte
			for _, values := range batch.Columns() {
				if shapes, ok := values.(*array.Binary); ok && shapes.IsValid(row) {
					text, err = geo.AppendWKT(text, shapes.Value(row))
				} else {
					text = append(columns.AppendText(text, values, row), '|')
				}
			}
			got.rows = append(got.rows, string(text))
		}
		return err
	})
	slices.Sort(got.rows)
	return got, err
}

func textOf(rows []servicetest.Row) (texts []string) {
	for _, row := range rows {
		texts = append(texts, fmt.Sprintf("%d|%s|POINT (%[1]d 1)", row.ID, row.Name))
	}
	return slices.Sorted(slices.Values(texts))
}

// drawService makes a server that pages in any of the ways that real ones do.
func drawService(t *rapid.T, leastLimit int) (*servicetest.Service, string) {
	s := &servicetest.Service{
		Stated: rapid.IntRange(leastLimit, 12).Draw(t, "stated"), Limit: rapid.IntRange(leastLimit, 12).Draw(t, "limit"),
		NoIDs: rapid.Bool().Draw(t, "no ids"), Cursors: rapid.Bool().Draw(t, "cursors"),
	}
	for _, id := range slices.Sorted(slices.Values(rapid.SliceOfNDistinct(rapid.IntRange(1, 99), 0, 40, rapid.ID).Draw(t, "ids"))) {
		s.Rows = append(s.Rows, servicetest.Row{ID: id, Name: fmt.Sprint("place ", id)})
	}
	return s, rapid.SampledFrom([]string{servicetest.ArcGISLayer, servicetest.OGCCollection}).Draw(t, "protocol")
}

func TestEveryRowComesOnceHoweverTheServerPages(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, path := drawService(t, 2)
		s.NoCount = rapid.Bool().Draw(t, "no count")
		failEvery, failed := rapid.IntRange(1, 9).Draw(t, "fail every"), map[string]bool{}
		s.Before = func(w http.ResponseWriter, r *http.Request) bool {
			if failed[r.RequestURI] || len(r.RequestURI)%failEvery != 0 {
				return false
			}
			switch failed[r.RequestURI] = true; {
			case r.FormValue("outFields") != "" && len(failed)%2 == 0:
				fmt.Fprint(w, `{"error":{"code":500,"message":"Error performing query operation"}}`)
			case r.FormValue("outFields")+r.FormValue("limit") != "":
				fmt.Fprint(w, `{"features":[{"attri`)
			default:
				w.WriteHeader(http.StatusBadGateway)
			}
			return true
		}
		server := httptest.NewServer(s)
		defer server.Close()
		got, err := fetchAll(t.Context(), history.Upstream{URL: server.URL + path})
		if err != nil || !slices.Equal(got.rows, textOf(s.Rows)) {
			t.Fatalf("got %v, %v", got.rows, err)
		}
	})
}

func TestAFaultyFetchFailsOrHasEveryRow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, path := drawService(t, 2)
		fault := rapid.SampledFrom([]string{"drop", "repeat", "miscount", "ignore offsets", "delete and add"}).Draw(t, "fault")
		at, lasting := rapid.IntRange(1, 4).Draw(t, "page"), textOf(s.Rows)
		if fault == "delete and add" { // a cursor is the server's own promise to keep its place
			s.Cursors, lasting = false, textOf(s.Rows[min(1, len(s.Rows)):])
		}
		if fault == "miscount" {
			s.Miscount = rapid.SampledFrom([]int{-1, 1}).Draw(t, "by")
		}
		s.Spoil = func(page []servicetest.Row) []servicetest.Row {
			switch {
			case len(page) == 0 || s.Pages < at:
			case fault == "drop":
				return page[1:]
			case fault == "repeat":
				page[len(page)-1] = s.Rows[0]
			case fault == "ignore offsets":
				return s.Rows[:len(page)]
			case fault == "delete and add" && s.Pages == at:
				s.Rows = append(slices.Clone(s.Rows[1:]), servicetest.Row{ID: 100})
			}
			return page
		}
		server := httptest.NewServer(s)
		defer server.Close()
		got, err := fetchAll(t.Context(), history.Upstream{URL: server.URL + path})
		if err != nil && !errors.Is(err, ErrIncomplete) && len(lasting) > 0 {
			t.Fatal(err)
		}
		isLost := func(row string) bool { return !slices.Contains(got.rows, row) }
		if err == nil && (slices.ContainsFunc(lasting, isLost) || len(slices.Compact(slices.Clone(got.rows))) != len(got.rows)) {
			t.Fatalf("took %v for %v", got.rows, lasting)
		}
	})
}

func TestPagesComeSeveralAtATimeAndNoMore(t *testing.T) {
	for _, path := range []string{servicetest.ArcGISLayer, servicetest.OGCCollection, servicetest.WFS} {
		if _, err := exec.LookPath("ogr2ogr"); err != nil && path == servicetest.WFS {
			t.Skip("GDAL is not installed")
		}
		s := &servicetest.Service{Rows: servicetest.Rows(98), Limit: 5}
		var mu sync.Mutex
		var now, most int
		count := func(change int) {
			mu.Lock()
			defer mu.Unlock()
			now += change
			most = max(most, now)
		}
		address := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			count(1)
			time.Sleep(30 * time.Millisecond)
			count(-1)
			s.ServeHTTP(w, r)
		}))
		got, err := fetchAll(t.Context(), history.Upstream{URL: address + path, Layer: servicetest.WFSType})
		if err != nil || len(slices.Compact(got.rows)) != len(s.Rows) || most < 2 || most > DefaultConcurrency || s.Pages > 25 {
			t.Errorf("%s: %d pages, %d at once, gave %v, %v", path, s.Pages, most, got.rows, err)
		}
		if n := len(got.percents); n < 20 || !slices.IsSorted(got.percents) || got.percents[n-1] != 100 {
			t.Errorf("%s: the progress was %v", path, got.percents)
		}
	}
}

func TestAFaultyWFSGivesNoRows(t *testing.T) {
	if _, err := exec.LookPath("ogr2ogr"); err != nil {
		t.Skip("GDAL is not installed")
	}
	for fault, s := range map[string]*servicetest.Service{
		"short pages": {Spoil: func(page []servicetest.Row) []servicetest.Row { return page[min(1, len(page)):] }},
		"a repeated row": {Spoil: func(page []servicetest.Row) []servicetest.Row {
			return slices.Replace(page, 0, min(1, len(page)), servicetest.Rows(min(1, len(page)))...)
		}},
		"a high count":                   {Miscount: 1},
		"a low count":                    {Miscount: -1},
		"a count capped at a page's end": {Miscount: -2},
		"a failing page": {Before: func(w http.ResponseWriter, r *http.Request) bool {
			if r.FormValue("STARTINDEX") == "10" {
				w.WriteHeader(http.StatusBadGateway)
			}
			return r.FormValue("STARTINDEX") == "10"
		}},
	} {
		s.Rows, s.Limit = servicetest.Rows(12), 5
		got, err := fetchAll(t.Context(), history.Upstream{URL: serve(t, s) + servicetest.WFS, Layer: servicetest.WFSType})
		if _, refused := errors.AsType[*web.StatusError](err); !refused && !errors.Is(err, ErrIncomplete) {
			t.Errorf("%s gave %d rows, %v", fault, len(got.rows), err)
		}
	}
}

func TestRetryAfterIsObeyedOrEndsTheFetch(t *testing.T) {
	s, retryAfter := &servicetest.Service{Rows: servicetest.Rows(3), Limit: 5}, []string{"86400", "1"}
	s.Before = func(w http.ResponseWriter, _ *http.Request) bool {
		if len(retryAfter) == 0 {
			return false
		}
		w.Header().Set("Retry-After", retryAfter[0])
		w.WriteHeader(http.StatusTooManyRequests)
		retryAfter = retryAfter[1:]
		return true
	}
	upstream := history.Upstream{URL: serve(t, s) + servicetest.ArcGISLayer}
	if _, err := fetchAll(t.Context(), upstream); err == nil || !strings.Contains(err.Error(), "left alone until") {
		t.Errorf("a day's wait gave %v", err)
	}
	start := time.Now()
	if _, err := fetchAll(t.Context(), upstream); err != nil || time.Since(start) < time.Second {
		t.Errorf("waited %s, %v", time.Since(start), err)
	}
}

func setSecret(t *testing.T, kind, address, value string) {
	u, _ := url.Parse(address)
	t.Setenv(web.Variable(kind, u), value)
}

func TestCredentialsGoOnlyToTheirOwnHostAndAreNeverShown(t *testing.T) {
	var seen []string
	other := &servicetest.Service{Rows: servicetest.Rows(9), Limit: 3, Cursors: true, Before: func(_ http.ResponseWriter, r *http.Request) bool {
		seen = append(seen, fmt.Sprint(r.RequestURI, r.Header))
		return false
	}}
	elsewhere, mode := serve(t, other), ""
	own := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent := r.Header.Get("Authorization") + r.Header.Get("X-Esri-Authorization")
		switch {
		case sent != "Bearer sesame-token" || r.FormValue("api_key") != "sesame/key":
			w.WriteHeader(http.StatusUnauthorized)
		case mode == "quote":
			http.Error(w, "bad "+sent+" in "+r.RequestURI, http.StatusForbidden)
		case mode == "smuggle":
			http.Redirect(w, r, elsewhere+"/?t=sesame-token", http.StatusFound)
		case mode == "link" && r.FormValue("limit") != "":
			fmt.Fprintf(w, `{"features":[],"links":[{"rel":"next","href":%q}]}`, elsewhere+r.RequestURI)
		default:
			http.Redirect(w, r, elsewhere+r.RequestURI, http.StatusFound)
		}
	}))
	if _, err := fetchAll(t.Context(), history.Upstream{URL: own + servicetest.OGCCollection}); err == nil || !strings.Contains(err.Error(), "FIRN_TOKEN_127_0_0_1_") {
		t.Errorf("without credentials: %v", err)
	}
	setSecret(t, credentials.Token, own, "sesame-token")
	setSecret(t, credentials.Query, own, "api_key=sesame%2Fkey")
	for _, path := range []string{servicetest.ArcGISLayer, servicetest.OGCCollection} {
		for _, mode = range []string{"redirect", "link", "quote", "smuggle"} {
			got, err := fetchAll(t.Context(), history.Upstream{URL: own + path})
			if works := mode == "redirect" || mode == "link"; works != (err == nil) || works && len(got.rows) != 9 || strings.Contains(fmt.Sprint(err), "sesame") {
				t.Errorf("%s, %s: %d rows, %v", path, mode, len(got.rows), err)
			}
		}
	}
	if all := strings.Join(seen, "\n"); all == "" || strings.Contains(all, "sesame") {
		t.Errorf("the other host saw\n%s", all)
	}
}

func TestAddressesTellTheKindAndHoldNoSecrets(t *testing.T) {
	for address, want := range map[string]string{
		"https://a.test/x/rest/services/P/MapServer/3/query?where=1%3D1": ArcGIS,
		"https://a.test/collections/a/items":                             OGC,
		"https://a.test/collections/a.csv":                               File,
		"https://a.test/cgi-bin/mapserver?SERVICE=WFS":                   WFS,
		"postgresql://reader@a.test/gis":                                 PostGIS,
		"s3://bucket/a.gpkg":                                             File,
		"https://a.test/":                                                "--kind",
		"file:///a.csv":                                                  "firn add",
		"https://me:sesame@a.test/a.csv":                                 "FIRN_LOGIN_A_TEST ",
		"https://a-b.test:8443/FeatureServer/0?token=sesame":             "FIRN_TOKEN_A__B_TEST_8443",
		"https://a.test/collections?api_key=sesame":                      "FIRN_QUERY_A_TEST ",
		"postgresql://me:sesame@a.test:5432/gis":                         "FIRN_LOGIN_A_TEST ",
		"postgresql://me:ses/sesame@a.test/gis":                          "give an address",
	} {
		upstream := history.Upstream{URL: address}
		_, err := parse(&upstream)
		if err == nil && upstream.Kind != want || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame")) {
			t.Errorf("%s is %q, %v", address, upstream.Kind, err)
		}
	}
	t.Setenv("FIRN_TOKEN_A_TEST", "sesame")
	if _, err := newFetch(Request{Source: history.Upstream{URL: "http://a.test/a.csv"}}); err == nil {
		t.Error("a token would go over plain HTTP")
	}
}

func (got fetched) expect(t *testing.T, err error, crs, columns string, rows ...string) {
	t.Helper()
	if err != nil || got.crs != crs || got.columns != columns+" " || !slices.Equal(got.rows, rows) {
		t.Errorf("got %s, %s, %v and\n%s", got.crs, got.columns, err, strings.Join(got.rows, "\n"))
	}
}

func TestArcGISTypesAndShapesAreKept(t *testing.T) {
	var fields []string
	for _, kind := range strings.Fields("OID SmallInteger BigInteger Single Double GUID Date DateOnly TimeOnly TimestampOffset Blob Geometry") {
		fields = append(fields, fmt.Sprintf(`{"name":%q,"type":"esriFieldType%[1]s"}`, kind))
	}
	layer := func(features string) history.Upstream {
		return history.Upstream{URL: serve(t, answers("returnCountOnly", `{"count":3}`, "returnIdsOnly", `{"objectIds":[1,2,3]}`, "/query", `{"features":[`+features+`]}`,
			"/0", `{"type":"Feature Layer","geometryType":"esriGeometryPolygon","hasM":true,"extent":{"spatialReference":{"wkid":27700}},"fields":[`+strings.Join(fields, ",")+`]}`)) + "/FeatureServer/0"}
	}
	const others = `,{"attributes":{"OID":2},"geometry":{"paths":[[[0,0,5],[1,1,6]]]}},{"attributes":{"oid":3,"Date":null},"geometry":{"x":"NaN","y":"NaN"}}`
	got, err := fetchAll(t.Context(), layer(`{"attributes":{"OID":1,"SmallInteger":7.0,"BigInteger":9007199254740993,"Single":0.1,"Double":2,"GUID":"\u00e9","Date":-1,
		"DateOnly":"1960-02-03","TimeOnly":"13:14:15.5","TimestampOffset":"2024-01-01T02:00:00+02:00"},
		"geometry":{"rings":[[[1,1,0],[2,1,0],[2,2,0],[1,1,0]],[[9,9,0],[9,10,0],[10,9,0],[9,9,0]],[[0,0,0],[0,5,0],[5,5,0],[5,0,0],[0,0,0]]]}}`+others))
	got.expect(t, err, "EPSG:27700", "OID:int64 SmallInteger:int32 BigInteger:int64 Single:float32 Double:float64 GUID:utf8 Date:timestamp[us, tz=UTC] "+
		"DateOnly:date32 TimeOnly:time64[us] TimestampOffset:timestamp[us, tz=UTC] geometry:binary",
		"1|7|9007199254740993|0.1|2.0|é|1969-12-31T23:59:59.999Z|1960-02-03|13:14:15.5|2024-01-01T00:00:00Z|"+
			"MULTIPOLYGON M (((9 9 0, 9 10 0, 10 9 0, 9 9 0)), ((0 0 0, 0 5 0, 5 5 0, 5 0 0, 0 0 0), (1 1 0, 2 1 0, 2 2 0, 1 1 0)))",
		"2||||||||||LINESTRING M (0 0 5, 1 1 6)", "3|||||||||||")
	for value, want := range map[string]string{"3000000000": "int64", "1.5": "float64"} {
		got, err := fetchAll(t.Context(), layer(`{"attributes":{"OID":1,"SmallInteger":`+value+`}}`+others))
		if err != nil || !strings.Contains(got.columns, "SmallInteger:"+want) || !strings.HasPrefix(got.rows[0], "1|"+value+"|") {
			t.Errorf("%s in an integer field gave %s, %v, %v", value, got.columns, got.rows, err)
		}
	}
	rounded := `{"attributes":{"OID":1,"SmallInteger":9007199254740993}}` + strings.Replace(others, `"OID":2`, `"OID":2,"SmallInteger":1.5`, 1)
	if _, err := fetchAll(t.Context(), layer(rounded)); err == nil || !strings.Contains(err.Error(), "9007199254740993") {
		t.Errorf("an integer that a double would round gave %v", err)
	}
	for feature, want := range map[string]string{
		`{"attributes":{"OID":1,"SmallInteger":"a"}}`:           "of the type int32",
		`{"attributes":{"OID":1,"Extra":1}}`:                    "does not list",
		`{"attributes":{"Double":1}}`:                           "has no OID",
		`{"attributes":{"OID":1},"geometry":{"curveRings":[]}}`: "curveRings",
	} {
		if _, err := fetchAll(t.Context(), layer(feature+others)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", feature, err)
		}
	}
}

func TestOGCFeaturesComeInTheirStorageCRSWithDeclaredTypes(t *testing.T) {
	const etrs = "http://www.opengis.net/def/crs/EPSG/0/4258"
	sent, lonLat := etrs, "5,52"
	texts := answers("/schema", `{"properties":{"width":{"type":"number"},"built":{"type":"string","format":"date"},"lanes":{"type":"integer"}}}`,
		"/items", `{"numberMatched":1,"features":[{"id":"a","properties":{"width":2,"built":"2020-01-02","lanes":null,"note":null},"geometry":{"type":"Point","coordinates":[52,5]}}]}`,
		"/roads", `{"storageCrs":"`+etrs+`","crs":["`+etrs+`"]}`)
	upstream := history.Upstream{URL: serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Crs", "<"+sent+">")
		if r.FormValue("limit") != "" && r.FormValue("crs") == "" {
			fmt.Fprintf(w, `{"features":[{"geometry":null},{"geometry":{"coordinates":[[%s]]}}]}`, lonLat)
			return
		}
		texts(w, r)
	})) + "/collections/roads"}
	got, err := fetchAll(t.Context(), upstream)
	got.expect(t, err, "EPSG:4258", "id:utf8 width:float64 built:date32 lanes:int64 note:utf8 geometry:binary", "a|2.0|2020-01-02|||POINT (5 52)")
	lonLat = "52,5" // so the server sends easting first, against the standard
	got, err = fetchAll(t.Context(), upstream)
	got.expect(t, err, "EPSG:4258", "id:utf8 width:float64 built:date32 lanes:int64 note:utf8 geometry:binary", "a|2.0|2020-01-02|||POINT (52 5)")
	sent = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
	if _, err := fetchAll(t.Context(), upstream); err == nil || !strings.Contains(err.Error(), "asked for EPSG:4258") {
		t.Errorf("another CRS gave %v", err)
	}
}

func TestAFileIsDownloadedWholeAndOnlyWhenItChanged(t *testing.T) {
	content, modified, breaks := "id\n1\n2\n", time.Now().Add(-time.Hour), 1
	upstream := history.Upstream{Kind: File, URL: serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Disposition", `attachment; filename="../stops.csv"`)
		if breaks--; breaks >= 0 {
			w.Header().Set("Content-Length", "2000")
			fmt.Fprint(w, "id\n", strings.Repeat("1\n", 500))
			return
		}
		http.ServeContent(w, r, "", modified, strings.NewReader(content))
	})) + "/download"}
	got, err := fetchAll(t.Context(), upstream)
	got.expect(t, err, "", "id:int64", "1|", "2|")
	upstream.Revision = got.Revision
	if got, err = fetchAll(t.Context(), upstream); err != nil || got.Path != "" {
		t.Errorf("an unchanged file gave %v, %v", got.rows, err)
	}
	content, modified = "id\n3\n", time.Now().Add(time.Minute)
	got, err = fetchAll(t.Context(), upstream)
	if got.expect(t, err, "", "id:int64", "3|"); got.Revision != "" {
		t.Errorf("a time that has not passed was trusted: %s", got.Revision)
	}
	content = "<!DOCTYPE html><p>Please log in"
	if _, err = fetchAll(t.Context(), upstream); err == nil || !strings.Contains(err.Error(), "web page") {
		t.Errorf("a login page gave %v", err)
	}
}
