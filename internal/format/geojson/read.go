// Package geojson reads and writes GeoJSON, whole or with a feature on each line.
package geojson

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// maxNamed limits how many names a notice lists, and how many are kept for it.
const maxNamed = 20

var errManyProperties = fmt.Errorf("the features have more than %d different properties; nest the rare ones in one object", source.MaxTextColumns)

// featureSurvey is what the features of a file, or of one chunk, have in common.
type featureSurvey struct {
	id, properties jsonType
	crs            map[string]bool // the crs members, as written
	foreign        map[string]bool // names of the members that GeoJSON does not define
}

func newFeatureSurvey() *featureSurvey {
	return &featureSurvey{crs: map[string]bool{}, foreign: map[string]bool{}}
}

// Open surveys every feature for the properties and their types.
func Open(ctx context.Context, in *source.Input) (*source.Source, error) {
	in.Encoding = "" // JSON has its own, and the option may be meant for the files beside it
	window, err := source.NewTextWindow(in)
	if err != nil {
		return nil, err
	}
	frame := &geoJSONFrame{TextWindow: window}
	if err := frame.start(); err != nil {
		return nil, err
	}
	all := newFeatureSurvey()
	var merging sync.Mutex
	chunks, rows, err := window.Survey(ctx, frame.cut, func(chunk source.LoadedChunk) (rows int, _ error) {
		part, c := newFeatureSurvey(), &jsonCursor{text: chunk.Text}
		for ; c.nextRecord(); rows++ {
			part.feature(c, chunk.Offset)
		}
		if c.err != nil {
			return 0, chunk.ErrorAt(chunk.Text, c.errAt, c.err)
		}
		merging.Lock()
		defer merging.Unlock()
		return rows, all.merge(part)
	})
	if err != nil {
		return nil, err
	}
	if err := frame.finish(); err != nil {
		return nil, err
	}
	if frame.crs != nil {
		all.crs[string(frame.crs)] = true
	}
	crs, err := all.declaredCRS(in)
	if err != nil {
		return nil, err
	}
	s := all.describe(crs)
	s.Rows, s.Dialect = rows, all.dialect(in, frame, s.Schema.Fields())
	s.ReadRows = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return source.RereadText(ctx, in, chunks, func(chunk source.LoadedChunk) error { return all.convert(chunk, s.Schema, emit) })
	}
	return s, nil
}

// feature surveys one Feature, or one bare geometry.
func (s *featureSurvey) feature(c *jsonCursor, base int64) {
	const id, properties, geometry, coordinates = 1, 2, 4, 8
	start, has, isBare := c.at, 0, false
	for more := c.enter('{'); more; more = c.next('}') {
		member := 0
		switch key := c.key(); string(key) {
		case "type":
			kind := c.str()
			if isBare = geometryKind(kind) != 0; !isBare && !bytes.EqualFold(kind, []byte("Feature")) {
				c.fail(fmt.Errorf("expected a Feature but found the type %s; convert the file to GeoJSON", source.Excerpt(kind)))
			}
		case "id":
			member = id
			s.id.observe(c, base)
		case "properties":
			member = properties
			s.observeProperties(c, base)
		case "geometry":
			member = geometry
			s.observeGeometry(c)
		case "coordinates", "geometries":
			member = coordinates
			c.skipCoordinates()
		case "crs":
			remember(s.crs, c.skip())
		case "bbox":
			c.skip()
		default:
			remember(s.foreign, key)
			c.skip()
		}
		if has&member != 0 {
			c.fail(errors.New("a feature has the same member twice; remove one"))
		}
		has |= member
	}
	if c.err == nil && !isBare && (has&(properties|geometry) == 0 || has&(geometry|coordinates) == coordinates) {
		c.at = start
		c.fail(errors.New(`an object is neither a geometry nor a Feature with "geometry" and "properties"; convert the file to GeoJSON`))
	}
}

func remember(set map[string]bool, name []byte) {
	if len(set) <= maxNamed && !set[string(name)] {
		set[string(name)] = true
	}
}

func (s *featureSurvey) observeProperties(c *jsonCursor, base int64) {
	// PHP writes an empty object as [].
	if !c.isNull() && !c.accept("[]") && !s.properties.observeMembers(c, base, source.MaxTextColumns) {
		c.fail(errManyProperties)
	}
}

// observeGeometry looks only for a CRS, which PostGIS writes into each geometry.
func (s *featureSurvey) observeGeometry(c *jsonCursor) {
	if c.isNull() {
		return
	}
	for more := c.enter('{'); more; more = c.next('}') {
		if string(c.key()) == "crs" {
			remember(s.crs, c.skip())
		} else {
			c.skipCoordinates()
		}
	}
}

func (s *featureSurvey) merge(part *featureSurvey) error {
	for name := range part.foreign {
		remember(s.foreign, []byte(name))
	}
	for member := range part.crs {
		remember(s.crs, []byte(member))
	}
	s.id.mergeNested(&part.id)
	if !s.properties.merge(&part.properties, source.MaxTextColumns) {
		return errManyProperties
	}
	return nil
}

// declaredCRS reads the crs members of the 2008 specification, which must agree.
func (s *featureSurvey) declaredCRS(in *source.Input) (crs geo.CRS, _ error) {
	delete(s.crs, "null")
	for i, member := range slices.Sorted(maps.Keys(s.crs)) {
		next, err := in.ParseCRS(crsName(member))
		if err != nil {
			return crs, err
		}
		if i > 0 && !next.Equal(crs) && in.CRS == "" {
			return crs, fmt.Errorf("it declares both %s and %s; reproject its features to one CRS", crs, next)
		}
		crs = next
	}
	return crs, nil
}

// crsName returns the name or code in a crs member, or else the member itself, which may be PROJJSON.
func crsName(member string) string {
	var name string
	var legacy struct {
		Type       string
		Properties struct {
			Name, URN, Href string
			Code            json.Number
		}
	}
	if json.Unmarshal([]byte(member), &name) == nil {
		return name
	}
	if json.Unmarshal([]byte(member), &legacy) == nil {
		if p := legacy.Properties; p.Code != "" {
			return legacy.Type + ":" + p.Code.String()
		} else if name = p.Name + p.URN + p.Href; name != "" {
			return name
		}
	}
	return member
}

// describe decides the columns. Properties keep their names, and the id and the geometry get names that are not
// taken.
func (s *featureSurvey) describe(crs geo.CRS) *source.Source {
	taken := func(name string) bool { _, ok := s.properties.index[name]; return ok }
	var fields []arrow.Field
	var asText []string
	guesses := map[string]*source.Guess{}
	add := func(name string, t *jsonType) {
		dataType, inner := t.resolveTypes(name)
		if !t.seen {
			dataType = arrow.Null
		}
		fields, asText = append(fields, arrow.Field{Name: name, Type: dataType, Nullable: true}), append(asText, inner...)
		t.noteGuesses(guesses, nil, fields[len(fields)-1])
	}
	if s.id.seen && taken("id") {
		add(source.FreeName("feature_id", taken), &s.id)
	} else if s.id.seen {
		add("id", &s.id)
	}
	s.properties.sortMembers()
	for _, m := range s.properties.members {
		if m.name == "" {
			add(source.FreeName("unnamed", taken), m)
		} else {
			add(m.name, m)
		}
	}
	geometry := source.FreeName("geometry", taken)
	fields = append(fields, arrow.Field{Name: geometry, Type: arrow.BinaryTypes.Binary, Nullable: true})

	source := &source.Source{Schema: arrow.NewSchema(fields, nil), Geo: source.SingleGeometry(geometry, crs), Guesses: guesses}
	if len(asText) > 0 {
		source.Notices = append(source.Notices, "no one type holds every value of "+listNames(asText)+", so the values are kept as text, as they are written")
	}
	if len(s.foreign) > 0 {
		source.Notices = append(source.Notices, "left out the feature members "+listNames(slices.Sorted(maps.Keys(s.foreign)))+`; move them into "properties" to keep them`)
	}
	return source
}

func listNames(names []string) string {
	quoted := make([]string, min(len(names), maxNamed))
	for i := range quoted {
		quoted[i] = source.Excerpt([]byte(names[i]))
	}
	if len(names) > maxNamed {
		quoted = append(quoted, "and more")
	}
	return strings.Join(quoted, ", ")
}
