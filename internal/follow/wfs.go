package follow

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/ogr"
	"github.com/firn/firn/internal/format/source"
)

// wfsAnswer has what Firn reads of a service's capabilities, of its count of rows, or of its refusal.
type wfsAnswer struct {
	XMLName      xml.Name
	Version      string          `xml:"version,attr"`
	Types        []string        `xml:"FeatureTypeList>FeatureType>Name"`
	Constraints  []wfsConstraint `xml:"OperationsMetadata>Constraint"`
	OfRequests   []wfsConstraint `xml:"OperationsMetadata>Operation>Constraint"`
	Matched      string          `xml:"numberMatched,attr"`
	Features     string          `xml:"numberOfFeatures,attr"`
	Exception    string          `xml:"Exception>ExceptionText"`
	OldException string          `xml:"ServiceException"`
}

type wfsConstraint struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"DefaultValue"`
}

func (f *fetch) askWFS(ctx context.Context, parameters ...string) (answer wfsAnswer, err error) {
	err = f.client.Get(ctx, address(f.url, "", append(parameters, "SERVICE", "WFS")...), "application/xml, */*", func(body []byte, _ http.Header) error {
		decoder := xml.NewDecoder(bytes.NewReader(body))
		decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
			encoding, err := htmlindex.Get(label)
			if err != nil {
				return nil, err
			}
			return encoding.NewDecoder().Reader(input), nil
		}
		if err := decoder.Decode(&answer); err != nil {
			return fmt.Errorf("its answer is not that of a WFS: %w", err)
		} else if strings.HasSuffix(answer.XMLName.Local, "ExceptionReport") {
			return fmt.Errorf("the server refused: %q", f.client.Excerpt(answer.Exception+answer.OldException))
		}
		return nil
	})
	return answer, err
}

// parameter returns a parameter of the source's address, whose name may be in any letter case.
func (f *fetch) parameter(name string) string {
	for key, values := range f.url.Query() {
		if strings.EqualFold(key, name) {
			return values[0]
		}
	}
	return ""
}

func (f *fetch) wfsLayers(ctx context.Context) (layers []Layer, err error) {
	capabilities, err := f.askWFS(ctx, "REQUEST", "GetCapabilities")
	service := address(f.url, "", "REQUEST", "", "TYPENAME", "", "TYPENAMES", "", "OUTPUTFORMAT", "", "COUNT", "", "MAXFEATURES", "", "STARTINDEX", "")
	for _, id := range capabilities.Types {
		id = strings.TrimSpace(id)
		layer := f.layer(id[strings.IndexByte(id, ':')+1:], id, service)
		layer.Source.Layer = id
		layers = append(layers, layer)
	}
	if named := cmp.Or(f.parameter("TYPENAMES"), f.parameter("TYPENAME")); err == nil && named != "" {
		return choose(layers, named)
	}
	return layers, err
}

func (f *fetch) wfs(ctx context.Context) error {
	capabilities, err := f.askWFS(ctx, "REQUEST", "GetCapabilities")
	if err != nil {
		return err
	}
	size := cmp.Or(f.Source.PageSize, 5000)
	for _, constraint := range slices.Concat(capabilities.Constraints, capabilities.OfRequests) {
		if most, _ := strconv.Atoi(strings.TrimSpace(constraint.Value)); constraint.Name == "CountDefault" && most > 0 {
			size = min(size, most) // GDAL takes a shorter page than it asked for as the last
		}
	}
	hits, err := f.askWFS(ctx, "REQUEST", "GetFeature", "VERSION", capabilities.Version, "TYPENAME", f.Source.Layer, "TYPENAMES", f.Source.Layer, "RESULTTYPE", "hits")
	if err != nil {
		return err
	}
	total, err := strconv.ParseInt(cmp.Or(hits.Matched, hits.Features), 10, 64)
	if err != nil || total < 0 {
		return errors.New("the server does not count the layer's rows, so a fetch could not be checked")
	}
	f.progress(0, total)
	converted := f.scratch("rows.gpkg")
	relay := &wfsRelay{fetch: f, pageSize: int64(size), total: total}
	err = relay.serve(ctx, func(ctx context.Context, relay string) (err error) {
		f.Notices, err = ogr.FetchWFS(ctx, relay+"?VERSION="+capabilities.Version, f.Source.Layer, size, converted)
		return err
	})
	if errors.Is(err, ogr.ErrNotInstalled) {
		return errors.New("a WFS is read with GDAL's ogr2ogr, which is not on the PATH; install it (apt install gdal-bin, or brew install gdal)")
	} else if err != nil {
		return err
	}
	for i, notice := range f.Notices {
		f.Notices[i] = f.client.Excerpt(notice)
	}
	return f.convertWFS(ctx, converted, total)
}

// convertWFS checks the rows that GDAL fetched, and leaves out its numbering.
func (f *fetch) convertWFS(ctx context.Context, path string, total int64) error {
	const idColumn = "gml_id"
	s, err := format.Open(ctx, path, source.Options{Linearize: f.Linearize})
	if err != nil {
		return withoutPath(err)
	}
	defer s.Close()
	if s.Rows < total {
		return fmt.Errorf("%w: the server counts %d rows, but sent %d. If it limits its pages, follow it with a --page-size within that limit", ErrIncomplete, total, s.Rows)
	}
	var mu sync.Mutex
	t, schema := f.newTally(total), arrow.NewSchema(s.Schema.Fields()[1:], nil)
	t.progress = func(int64, int64) {} // the relay has reported these rows
	hasIDs := schema.HasField(idColumn)
	err = f.writeTable(schema.Fields(), s.Geo, func(emit func(arrow.RecordBatch) error) error {
		return withoutPath(s.Read(ctx, func(batch arrow.RecordBatch) error {
			rows := array.NewRecordBatch(schema, batch.Columns()[1:], batch.NumRows())
			p := page{ids: make([]rowID, batch.NumRows()), write: func(int) error { return emit(rows) }}
			mu.Lock()
			defer mu.Unlock()
			ids := batch.Column(0)
			if at := schema.FieldIndices(idColumn); at != nil && rows.Column(at[0]).NullN() == 0 {
				ids = rows.Column(at[0])
			} else {
				hasIDs = false
			}
			for row := range p.ids {
				p.ids[row] = xxh3.HashString128(ids.ValueStr(row))
			}
			return t.add(p)
		}))
	})
	if f.Notices = append(f.Notices, s.Notices...); hasIDs {
		f.Fetched.Key = []string{idColumn}
	}
	return cmp.Or(err, t.finish())
}
