package follow

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/firn/firn/internal/follow/web"
	"github.com/firn/firn/internal/format/geojson"
	"github.com/firn/firn/internal/geo"
)

const geoJSONType = "application/geo+json, application/json;q=0.9"

// ogcCollection is what an OGC API says of a collection, or of all that it has.
type ogcCollection struct {
	ID, ItemType, StorageCRS string
	CRS                      []string
	Collections              []ogcCollection
}

// askOGC asks for a description. The parameters of the source's address are for its rows alone.
func (f *fetch) askOGC(ctx context.Context, base *url.URL, step, accept string, answer any) error {
	plain := *base
	plain.RawQuery = ""
	return f.client.Get(ctx, address(&plain, step), accept, func(body []byte, _ http.Header) error {
		if err := json.Unmarshal(body, answer); err != nil {
			return fmt.Errorf("its answer is not that of an OGC API: %w", err)
		}
		return nil
	})
}

func (f *fetch) ogcLayers(ctx context.Context) (layers []Layer, err error) {
	// Firn chooses the pages and the format. Any other parameter filters the rows.
	own := func(base *url.URL, step string) string {
		return address(base, step, "f", "", "limit", "", "offset", "", "startindex", "", "crs", "")
	}
	base := withoutSuffix(f.url, "/items")
	if path.Base(path.Dir(base.Path)) == "collections" {
		return []Layer{f.layer("", "", own(base, ""))}, nil
	}
	base = withoutSuffix(base, "/collections").JoinPath("collections")
	var all ogcCollection
	if err := f.askOGC(ctx, base, "", "application/json", &all); err != nil {
		return nil, err
	}
	for _, c := range all.Collections {
		if c.ID != "" && (c.ItemType == "" || c.ItemType == "feature") {
			layers = append(layers, f.layer(c.ID, c.ID, own(base, url.PathEscape(c.ID))))
		}
	}
	return layers, nil
}

// ogcItems fetches one collection into a GeoJSON file.
type ogcItems struct {
	*fetch
	crs       geo.CRS
	crsURI    string // empty for longitude and latitude, which need not be asked for
	out       io.Writer
	written   int64
	anonymous bool // some feature has no id
}

func (f *fetch) ogc(ctx context.Context) error {
	var collection ogcCollection
	if err := f.askOGC(ctx, f.url, "", "application/json", &collection); err != nil {
		return err
	}
	items := &ogcItems{fetch: f}
	if crs, err := geo.ParseCRS(collection.StorageCRS); err == nil && collection.StorageCRS != "" && !crs.IsUnknown() && !crs.Equal(geo.CRS{}) &&
		(slices.Contains(collection.CRS, collection.StorageCRS) || slices.Contains(collection.CRS, "#/crs")) {
		items.crs, items.crsURI = crs, collection.StorageCRS
	}
	file, err := os.Create(f.scratch("items.geojson"))
	if err != nil {
		return err
	}
	defer file.Close()
	digest := xxh3.New()
	out := bufio.NewWriterSize(io.MultiWriter(file, digest), 1<<20) // which keeps any error for Flush
	items.out = out
	_, _ = out.WriteString(`{"type":"FeatureCollection","features":[`)
	if err := items.all(ctx); err != nil {
		return err
	}
	_, _ = out.WriteString("\n]}\n")
	// The standard cannot say that nothing has changed, but pages with the same digest as last time need not be parsed again.
	if err := out.Flush(); err != nil || f.isAt(fmt.Sprintf("%x %s", digest.Sum128().Bytes(), items.crsURI)) {
		return err
	}
	return items.convert(ctx, file.Name())
}

// ogcPage is one answer, with the server's count of all the rows and the address of the next page.
type ogcPage struct {
	page
	matched int64
	next    *url.URL
}

func (o *ogcItems) all(ctx context.Context) error {
	first, err := o.firstPage(ctx)
	if err != nil {
		return err
	}
	t := o.newTally(first.matched)
	if err := t.add(first.page); err != nil {
		return err
	}
	get := func(ctx context.Context, address string) (ogcPage, error) {
		p, err := o.get(ctx, address)
		if err == nil && len(p.ids) > 0 && p.matched != unknownCount && first.matched != unknownCount && p.matched != first.matched {
			err = incomplete("the server counted %d rows at first, and then %d", first.matched, p.matched)
		}
		return p, err
	}
	next := first.next
	if offset := offsetParameter(next, t.rows); offset != "" && t.rows < t.total {
		err = o.byOffset(ctx, t, t.rows, func(ctx context.Context, start, limit int64) (page, error) {
			p, err := get(ctx, address(first.next, "", offset, fmt.Sprint(start), "limit", fmt.Sprint(limit)))
			if start+int64(len(p.ids)) == t.total { // a server that caps its count goes on from here
				next = p.next
			}
			return p.page, err
		})
	}
	for visited := map[string]bool{}; err == nil && next != nil; {
		if visited[next.String()] {
			return incomplete("the server's links to the next page go round in a circle")
		}
		visited[next.String()] = true
		var p ogcPage
		if p, err = get(ctx, next.String()); err != nil || len(p.ids) == 0 && t.rows >= t.total {
			break
		}
		next, err = p.next, t.add(p.page)
	}
	return cmp.Or(err, t.finish())
}

// firstPage asks for a large page. The standard lets a server send fewer rows, but some refuse, so it then tries smaller
// sizes.
func (o *ogcItems) firstPage(ctx context.Context) (p ogcPage, err error) {
	for _, limit := range []string{strconv.Itoa(cmp.Or(o.Source.PageSize, 5000)), "1000", "100", ""} {
		p, err = o.get(ctx, address(o.url, "items", "limit", limit, "crs", o.crsURI))
		if refusal, ok := errors.AsType[*web.StatusError](err); !ok || refusal.Code != http.StatusBadRequest && refusal.Code != http.StatusUnprocessableEntity {
			break
		}
	}
	return p, err
}

// offsetParameter returns the name of the parameter with which a next link skips the rows so far, or "". The standard does
// not define one, and pages can be fetched concurrently only if the server has one.
func offsetParameter(next *url.URL, rows int64) string {
	if next == nil || rows == 0 {
		return ""
	}
	for name, values := range next.Query() {
		if (strings.EqualFold(name, "offset") || strings.EqualFold(name, "startindex")) && values[0] == fmt.Sprint(rows) {
			return name
		}
	}
	return ""
}

func (o *ogcItems) get(ctx context.Context, address string) (p ogcPage, err error) {
	from, err := url.Parse(address)
	if err != nil {
		return p, err
	}
	err = o.client.Get(ctx, address, geoJSONType, func(body []byte, header http.Header) (err error) {
		if p, err = o.decode(body, from); err != nil || len(p.ids) == 0 {
			return err
		}
		named := strings.Trim(header.Get("Content-Crs"), "<> ")
		if named == "" && o.crsURI != "" {
			return fmt.Errorf("the server was asked for %s, and does not say which CRS it sent", o.crs)
		} else if sent, err := geo.ParseCRS(named); o.crsURI != "" && named != o.crsURI && (err != nil || !sent.Equal(o.crs)) {
			return fmt.Errorf("the server was asked for %s, but sent %s", o.crs, o.client.Excerpt(named))
		}
		return nil
	})
	return p, err
}

// decode finds the features of a page, and their ids. Their content is read later.
func (o *ogcItems) decode(body []byte, from *url.URL) (ogcPage, error) {
	p, c := ogcPage{matched: unknownCount}, geojson.NewCursor(body)
	var features [][]byte
	var links []struct{ Rel, Type, Href string }
	var hasFeatures bool
	for name := range c.Members() {
		switch string(name) {
		case "features":
			hasFeatures = true
			for range c.Elements() {
				start, id := c.Offset(), featureID(c)
				features = append(features, body[start:c.Offset()])
				if id == nil {
					id, p.anonymous = features[len(features)-1], true
				}
				p.ids = append(p.ids, xxh3.Hash128(id))
			}
		case "numberMatched":
			if n, ok := parseWhole(c.Raw(), 64); ok && n >= 0 {
				p.matched = n
			}
		case "links":
			if err := json.Unmarshal(c.Raw(), &links); err != nil {
				c.Fail(err)
			}
		default:
			c.Raw()
		}
	}
	if c.Err() != nil || !hasFeatures {
		return p, web.Transient{Err: errBrokenPage}
	}
	for _, link := range links {
		if link.Rel == "next" && (p.next == nil || strings.Contains(link.Type, "geo+json")) {
			var err error
			if p.next, err = from.Parse(link.Href); err != nil || !isWeb(p.next) {
				return p, errors.New("the server's link to the next page is not a web address")
			}
		}
	}
	p.write = func(from int) error {
		o.anonymous = o.anonymous || p.anonymous
		return o.write(features[from:])
	}
	return p, nil
}

// featureID passes over a feature, and returns its id as it is written, or nil.
func featureID(c *geojson.Cursor) (id []byte) {
	for name := range c.Members() {
		switch string(name) {
		case "id":
			if !c.Null() {
				id = c.Raw()
			}
		case "geometry":
			for range c.Members() {
				c.SkipCoordinates()
			}
		default:
			c.Raw()
		}
	}
	return id
}

func (o *ogcItems) write(features [][]byte) error {
	for _, feature := range features {
		separator := ",\n"
		if o.written++; o.written == 1 {
			separator = "\n"
		}
		_, _ = io.WriteString(o.out, separator)
		if _, err := o.out.Write(feature); err != nil {
			return err
		}
	}
	return nil
}
