package source

import (
	"bytes"
	"io"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
)

// Dialect describes how a file writes its rows, such as its encoding and separator. A reader reports it and the
// version records it, so that a writer can recreate the file from the rows.
type Dialect struct {
	// Encoding is the IANA name of the text's encoding, and is empty for UTF-8.
	Encoding string `json:"encoding,omitempty"`
	BOM      bool   `json:"bom,omitempty"`
	CRLF     bool   `json:"crlf,omitempty"`

	// Separator is between the cells of a CSV file. SeparatorLine means that a first line names it, as Excel allows.
	Separator     string `json:"separator,omitempty"`
	SeparatorLine bool   `json:"separator_line,omitempty"`
	DecimalComma  bool   `json:"decimal_comma,omitempty"`

	// Sequence means GeoJSON features with no collection round them.
	Sequence bool `json:"sequence,omitempty"`

	// Layer is the name that the file gives its rows. In an archive it is the path of their file.
	Layer string `json:"layer,omitempty"`
	// GeometryType is the kind of geometry that the layer declares.
	GeometryType string `json:"geometry_type,omitempty"`
	// CRS is the text that declares the CRS: a .prj file, a GeoJSON member, or the SRID in CSV cells.
	CRS string `json:"crs,omitempty"`

	// Columns follows the order of the file.
	Columns []Column `json:"columns,omitempty"`
}

// Column describes how a file writes one column.
type Column struct {
	// Name is the one that the reader gave the column, and Title the file's own, where that differs.
	Name  string `json:"name"`
	Title string `json:"title,omitempty"`
	Role  Role   `json:"role,omitempty"`
	// Type is in the format's own terms, such as TEXT(20) in a GeoPackage or N(10,2) in a Shapefile.
	Type string `json:"type,omitempty"`
	// Was is the name in the file of a column that has been renamed since, and Name then the new one.
	Was string `json:"-"`
	// Widened means that some values did not fit Type, so the column was read as a wider one.
	Widened bool `json:"widened,omitempty"`
	// Null is the text of a missing value, where that is not an empty cell.
	Null string `json:"null,omitempty"`
	// DateOrder is "dmy" or "mdy" if the column has dates such as 01/02/2024.
	DateOrder string `json:"date_order,omitempty"`
}

// Role is what a column is to its file, if more than an attribute.
type Role string

// The roles of columns.
const (
	RoleID       Role = "id" // a GeoPackage's primary key, or the id of a GeoJSON feature
	RoleGeometry Role = "geometry"
	RoleX        Role = "x" // with RoleY, what the geometry is made from
	RoleY        Role = "y"
)

// Column returns the column of a name, which is zero if there is none. The receiver may be nil.
func (d *Dialect) Column(name string) Column {
	return d.find(func(c Column) bool { return c.Name == name })
}

// ColumnWith returns the column that has a role, which is zero if there is none. The receiver may be nil.
func (d *Dialect) ColumnWith(role Role) Column {
	return d.find(func(c Column) bool { return c.Role == role })
}

// HasWidened reports whether any column was read as a wider type than the file declares.
func (d *Dialect) HasWidened() bool { return d.find(func(c Column) bool { return c.Widened }).Widened }

func (d *Dialect) noteWidened(name string) {
	for i := 0; d != nil && i < len(d.Columns); i++ {
		d.Columns[i].Widened = d.Columns[i].Widened || d.Columns[i].Name == name
	}
}

func (d *Dialect) find(match func(Column) bool) Column {
	if d != nil {
		if i := slices.IndexFunc(d.Columns, match); i >= 0 {
			return d.Columns[i]
		}
	}
	return Column{}
}

// TextDialect returns how the text of the file is encoded and how its lines end, and the start of that text.
func (in *Input) TextDialect() (d *Dialect, start []byte) {
	d = &Dialect{}
	if named := EncodingNamed(in.Encoding); named != unicode.UTF8 {
		d.Encoding = EncodingName(named)
	}
	var mark [3]byte
	_, _ = in.Data.ReadAt(mark[:], 0) // the file has been read, and may be shorter
	for name, bom := range map[string]string{"": "\xef\xbb\xbf", "UTF-16LE": "\xff\xfe", "UTF-16BE": "\xfe\xff"} {
		if bytes.HasPrefix(mark[:], []byte(bom)) {
			d.Encoding, d.BOM = name, true
		}
	}
	start, _ = io.ReadAll(io.LimitReader(decodeText(in), 64<<10))
	line, _, _ := bytes.Cut(start, []byte{'\n'})
	d.CRLF = bytes.HasSuffix(line, []byte{'\r'})
	return d, start
}

// EncodingName is the name of an encoding for a [Dialect]. Nil is UTF-8.
func EncodingName(e encoding.Encoding) string {
	if e == nil {
		return ""
	}
	name, err := ianaindex.MIME.Name(e)
	if err != nil {
		name, _ = htmlindex.Name(e) // readers find encodings in one of the two
	}
	return name
}
