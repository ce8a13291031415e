package follow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/follow/web"
	"github.com/firn/firn/internal/geo"
)

// arcGISLayer is what a service says of itself, or of one of its layers or tables.
type arcGISLayer struct {
	ID                        int64
	Name, Type                string
	Layers, Tables            []arcGISLayer
	SubLayerIDs               []int64
	Fields                    []struct{ Name, Type string }
	ObjectIDField             string
	GeometryType              string
	HasZ, HasM                bool
	MaxRecordCount            int64
	Extent                    struct{ SpatialReference spatialReference }
	EditingInfo               struct{ LastEditDate, DataLastEditDate, SchemaLastEditDate int64 }
	AdvancedQueryCapabilities struct{ SupportsPagination bool }
}

func (l *arcGISLayer) hasRows() bool {
	return len(l.SubLayerIDs) == 0 && slices.Contains([]string{"", "Feature Layer", "Table"}, l.Type)
}

func (l *arcGISLayer) revision() string {
	if e := l.EditingInfo; e.LastEditDate+e.DataLastEditDate != 0 {
		return fmt.Sprintf("%d/%d/%d", e.LastEditDate, e.DataLastEditDate, e.SchemaLastEditDate)
	}
	return ""
}

type spatialReference struct {
	WKID, LatestWKID int
	WKT              string
}

// crs is unknown if no description of it can be read.
func (s spatialReference) crs() geo.CRS {
	for _, text := range []string{strconv.Itoa(s.LatestWKID), strconv.Itoa(s.WKID), s.WKT} {
		if crs, err := geo.ParseCRS(text); err == nil && text != "" && !crs.IsUnknown() {
			return crs
		}
	}
	return geo.UnknownCRS
}

// arcGISError reads the error that ArcGIS sends with status 200.
func (f *fetch) arcGISError(member []byte) error {
	var e struct {
		Code    int
		Message string
		Details []string
	}
	_ = json.Unmarshal(member, &e) // whatever it has is enough
	return &web.StatusError{Code: e.Code, Message: f.client.Excerpt(e.Message + " " + strings.Join(e.Details, " "))}
}

func (f *fetch) askArcGIS(ctx context.Context, address string, answer any) error {
	return f.client.Get(ctx, address, "application/json", func(body []byte, _ http.Header) error {
		var refusal struct{ Error json.RawMessage }
		if json.Unmarshal(body, &refusal) == nil && refusal.Error != nil {
			return f.arcGISError(refusal.Error)
		}
		if err := json.Unmarshal(body, answer); err != nil {
			return fmt.Errorf("its answer is not that of an ArcGIS service: %w", err)
		}
		return nil
	})
}

// arcGISBase returns the address of the layer or the service, without the parameters that only format an answer.
func (f *fetch) arcGISBase() *url.URL {
	base, kept := withoutSuffix(f.url, "/query"), url.Values{}
	for name, values := range base.Query() {
		if name == "where" && values[0] != "1=1" && values[0] != "" || name == "gdbVersion" {
			kept[name] = values
		} else if !slices.Contains([]string{"where", "f", "outFields", "outSR", "returnGeometry"}, name) {
			f.notice("the parameter %s of the address is not used", name)
		}
	}
	base.RawQuery = kept.Encode()
	return base
}

func (f *fetch) arcGISLayers(ctx context.Context) (layers []Layer, err error) {
	base := f.arcGISBase()
	if len(f.Notices) > 0 {
		return nil, badSource("%s; of a query, only where is", f.Notices[0])
	}
	var service arcGISLayer
	if err := f.askArcGIS(ctx, address(base, "", "f", "json", "where", ""), &service); err != nil {
		return nil, err
	}
	if service.Type != "" {
		return []Layer{f.layer("", "", address(base, ""))}, nil
	}
	for _, layer := range slices.Concat(service.Layers, service.Tables) {
		if id := strconv.FormatInt(layer.ID, 10); layer.hasRows() {
			layers = append(layers, f.layer(cmp.Or(layer.Name, id), id, address(base, id)))
		}
	}
	return layers, nil
}

// arcGISQuery fetches one layer.
type arcGISQuery struct {
	*fetch
	*esriLayout
	layer arcGISLayer
	base  *url.URL
	emit  func(arrow.RecordBatch) error
}

func (f *fetch) arcGIS(ctx context.Context) (err error) {
	q := &arcGISQuery{fetch: f, base: f.arcGISBase()}
	if err := f.askArcGIS(ctx, address(q.base, "", "f", "json", "where", ""), &q.layer); err != nil {
		return err
	}
	if !q.layer.hasRows() || len(q.layer.Fields) == 0 {
		return errors.New("it is not a layer with rows; give the address of a feature layer, a table or a whole service")
	}
	// The revision is read before the rows, so an edit during the fetch is picked up next time.
	if f.isAt(q.layer.revision()) {
		return nil
	}
	// A field that needs a wider type starts the fetch again. Later fetches find that type in the collection.
	for widened, notices := map[string]arrow.DataType{}, f.Notices; ; {
		f.Notices = slices.Clone(notices)
		if q.esriLayout, err = f.newEsriLayout(&q.layer, widened); err != nil {
			return err
		}
		err = f.writeTable(q.schema.Fields(), q.geometry, func(emit func(arrow.RecordBatch) error) error {
			q.emit = emit
			return q.all(ctx)
		})
		narrow, isTooNarrow := errors.AsType[*tooNarrowError](err)
		if !isTooNarrow {
			return err
		}
		widened[narrow.field], notices = narrow.wider, append(notices, fmt.Sprintf("%v, so the column is stored as %s", narrow, narrow.wider))
	}
}

// query returns the address that asks for the rows which meet both the user's condition and the given one.
func (q *arcGISQuery) query(condition string, parameters ...string) string {
	where := q.base.Query().Get("where")
	if where != "" && condition != "" {
		condition = "(" + where + ") AND " + condition
	}
	return address(q.base, "query", append(parameters, "f", "json", "where", cmp.Or(condition, where, "1=1"))...)
}

func (q *arcGISQuery) count(ctx context.Context) (int64, error) {
	var answer struct{ Count *int64 }
	if err := q.askArcGIS(ctx, q.query("", "returnCountOnly", "true"), &answer); err != nil {
		return 0, err
	} else if answer.Count == nil || *answer.Count < 0 {
		return 0, errors.New("the server does not count the layer's rows, so a fetch could not be checked")
	}
	return *answer.Count, nil
}

// all fetches every row. It prefers ranges of ids to offsets, because every server supports them, edits do not shift them,
// and late pages are as fast as early ones.
func (q *arcGISQuery) all(ctx context.Context) error {
	total, err := q.count(ctx)
	if err != nil {
		return err
	}
	const usualSize, largestSize = 1000, 5000
	t, size := q.newTally(total), min(cmp.Or(max(q.layer.MaxRecordCount, 0), usualSize), cmp.Or(int64(q.Source.PageSize), largestSize))
	var listed struct{ ObjectIDs []int64 }
	if q.idField != "" && total > 0 {
		err = q.askArcGIS(ctx, q.query("", "returnIdsOnly", "true"), &listed)
	}
	ids := slices.Compact(slices.Sorted(slices.Values(listed.ObjectIDs)))
	switch paginates := q.layer.AdvancedQueryCapabilities.SupportsPagination; {
	case total == 0, q.idField == "" && !paginates:
		var rows esriRows
		if rows, err = q.rows(ctx, ""); err == nil {
			err = t.add(rows.page)
		}
	case err == nil && int64(len(ids)) == total:
		err = q.inParts(ctx, t, size, func(ctx context.Context, start, end int64, send func(page) error) error {
			return q.byID(ctx, ids[start:end], send)
		})
	case paginates: // the list of ids has a limit of its own
		err = q.inPages(ctx, t, size)
	case err == nil:
		err = incomplete("the server counts %d rows, but lists %d ids", total, len(ids))
	}
	return cmp.Or(err, t.finish())
}

func (q *arcGISQuery) inPages(ctx context.Context, t *tally, size int64) error {
	get := func(ctx context.Context, offset, limit int64) (page, error) {
		rows, err := q.rows(ctx, "", "resultOffset", fmt.Sprint(offset), "resultRecordCount", fmt.Sprint(limit), "orderByFields", q.idField)
		return rows.page, err
	}
	if err := q.byOffset(ctx, t, size, get); err != nil {
		return err
	}
	beyond, err := get(ctx, t.total, 1) // the tally fails if there is a row past the counted total
	if err != nil {
		return err
	}
	return t.add(beyond)
}

// byID fetches exactly the rows of some ids, which are in order. A short answer is asked for again in smaller
// pieces, since a server's true limit may be below the one that it states.
func (q *arcGISQuery) byID(ctx context.Context, ids []int64, send func(page) error) error {
	first, last := ids[0], ids[len(ids)-1]
	rows, err := q.rows(ctx, fmt.Sprintf("%s >= %d AND %[1]s <= %[3]d", q.idField, first, last))
	slices.Sort(rows.objectIDs)
	switch got := len(rows.objectIDs); {
	case err != nil:
		return err
	case slices.Equal(rows.objectIDs, ids):
		return send(rows.page)
	case got == 0 || got >= len(ids):
		return incomplete("the rows that the server sent for the ids %d to %d are not those that it listed", first, last)
	}
	for piece := range slices.Chunk(ids, min(len(rows.objectIDs), (len(ids)+1)/2)) {
		if err := q.byID(ctx, piece, send); err != nil {
			return err
		}
	}
	return nil
}

func (q *arcGISQuery) rows(ctx context.Context, condition string, parameters ...string) (rows esriRows, err error) {
	parameters = append(parameters, "outFields", "*", "returnGeometry", strconv.FormatBool(q.geometry != nil))
	if q.layer.HasZ {
		parameters = append(parameters, "returnZ", "true")
	}
	if q.layer.HasM {
		parameters = append(parameters, "returnM", "true")
	}
	if reference := q.layer.Extent.SpatialReference; q.geometry != nil && reference.WKID+reference.LatestWKID != 0 {
		parameters = append(parameters, "outSR", strconv.Itoa(cmp.Or(reference.WKID, reference.LatestWKID)))
	}
	err = q.client.Get(ctx, q.query(condition, parameters...), "application/json", func(body []byte, _ http.Header) (err error) {
		rows, err = q.decode(body, q.arcGISError)
		return err
	})
	rows.write = func(from int) error { return q.emit(rows.batch.NewSlice(int64(from), rows.batch.NumRows())) }
	return rows, err
}
