package change

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/apache/iceberg-go/table"
	"go.yaml.in/yaml/v3"

	"github.com/firn/firn/internal/iceberg/schematree"
)

// YAML writes the contract as [ParseContract] reads it.
func (c *Contract) YAML() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(c.document()); err != nil {
		return nil, err
	}
	if err := encoder.Close(); err != nil {
		return nil, err
	}
	// The encoder leaves some terminal control characters unescaped. They are always inside double quotes.
	var text []byte
	for _, r := range out.String() {
		if r == '\n' || unicode.IsPrint(r) {
			text = utf8.AppendRune(text, r)
		} else {
			text = fmt.Appendf(text, `\U%08X`, r)
		}
	}
	return text, nil
}

// MarshalJSON writes the same keys as [Contract.YAML], and so is a contract file too.
func (c *Contract) MarshalJSON() ([]byte, error) { return json.Marshal(c.document()) }

type contractDocument struct {
	RenamedFrom      literal           `yaml:"renamed_from,omitempty" json:"renamed_from,omitempty"`
	Strict           bool              `yaml:"strict,omitempty" json:"strict,omitempty"`
	Ordered          bool              `yaml:"ordered,omitempty" json:"ordered,omitempty"`
	FormatVersion    int               `yaml:"format_version,omitempty" json:"format_version,omitempty"`
	Columns          []*columnDocument `yaml:"columns,omitempty" json:"columns,omitempty"`
	IdentifierFields *[]literal        `yaml:"identifier_fields,omitempty" json:"identifier_fields,omitempty"`
	Partitioning     *[]termDocument   `yaml:"partitioning,omitempty" json:"partitioning,omitempty"`
	SortOrder        *[]termDocument   `yaml:"sort_order,omitempty" json:"sort_order,omitempty"`
	Properties       map[literal]any   `yaml:"properties,omitempty" json:"properties,omitempty"`
}

type columnDocument struct {
	Name        literal             `yaml:"name,omitempty" json:"name,omitempty"`
	Type        literal             `yaml:"type" json:"type"`
	Required    bool                `yaml:"required,omitempty" json:"required,omitempty"`
	Nullable    *bool               `yaml:"nullable,omitempty" json:"nullable,omitempty"`
	Doc         *literal            `yaml:"doc,omitempty" json:"doc,omitempty"`
	Default     **literal           `yaml:"default,omitempty" json:"default,omitempty"`
	RenamedFrom literal             `yaml:"renamed_from,omitempty" json:"renamed_from,omitempty"`
	Convert     *conversionDocument `yaml:"convert,omitempty" json:"convert,omitempty"`
	Fields      []*columnDocument   `yaml:"fields,omitempty" json:"fields,omitempty"`
	Element     *columnDocument     `yaml:"element,omitempty" json:"element,omitempty"`
	Key         *columnDocument     `yaml:"key,omitempty" json:"key,omitempty"`
	Value       *columnDocument     `yaml:"value,omitempty" json:"value,omitempty"`
}

type conversionDocument struct {
	Format  literal `yaml:"format,omitempty" json:"format,omitempty"`
	OnError string  `yaml:"on_error,omitempty" json:"on_error,omitempty"`
}

type termDocument struct {
	Column    literal             `yaml:"column" json:"column"`
	Transform string              `yaml:"transform" json:"transform"`
	Name      literal             `yaml:"name,omitempty" json:"name,omitempty"`
	Direction table.SortDirection `yaml:"direction,omitempty" json:"direction,omitempty"`
	NullOrder table.NullOrder     `yaml:"null_order,omitempty" json:"null_order,omitempty"`
}

// A literal is a user's text. It is written on one line with escapes where it holds anything unprintable, since
// YAML's block styles do not keep every such text.
type literal string

func (l literal) MarshalYAML() (any, error) {
	if l == "<<" || strings.ContainsFunc(string(l), func(r rune) bool { return !unicode.IsPrint(r) }) {
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(l)}, nil
	}
	return string(l), nil
}

func (c *Contract) document() contractDocument {
	document := contractDocument{
		RenamedFrom:      literal(c.RenamedFrom),
		Strict:           c.Strict,
		Ordered:          c.Ordered,
		FormatVersion:    c.FormatVersion,
		Columns:          columnDocuments(c.Columns),
		IdentifierFields: section(c.IdentifierFields, func(p Path) literal { return literal(p.String()) }),
		Partitioning: section(c.Partitioning, func(f PartitionField) termDocument {
			return termDocument{Column: literal(f.Source.String()), Transform: orIdentity(f.Transform).String(), Name: literal(f.Name)}
		}),
		SortOrder: section(c.SortOrder, func(f SortField) termDocument {
			f = f.Complete()
			return termDocument{Column: literal(f.Source.String()), Transform: f.Transform.String(), Direction: f.Direction, NullOrder: f.NullOrder}
		}),
		Properties: map[literal]any{},
	}
	for key, value := range c.Properties {
		document.Properties[literal(key)] = (*literal)(value)
	}
	for key, values := range c.NamespaceProperties {
		byNamespace := map[literal]*literal{}
		for namespace, value := range values {
			byNamespace[literal(namespace)] = (*literal)(value)
		}
		document.Properties[literal(key)] = byNamespace
	}
	return document
}

// section keeps the difference between a list that is absent and one that is empty.
func section[T, D any](items []T, document func(T) D) *[]D {
	if items == nil {
		return nil
	}
	documents := make([]D, len(items))
	for i, item := range items {
		documents[i] = document(item)
	}
	return &documents
}

func columnDocuments(columns []Column) []*columnDocument {
	var documents []*columnDocument
	for _, column := range columns {
		document := &columnDocument{Name: literal(column.Name), Required: column.Required, Nullable: column.Nullable, Doc: (*literal)(column.Doc)}
		documents, document.RenamedFrom = append(documents, document), literal(column.RenamedFrom)
		if column.Default != nil || column.NoDefault {
			document.Default = new((*literal)(column.Default))
		}
		if convert := column.Convert; convert != nil {
			document.Convert = &conversionDocument{Format: literal(convert.Format), OnError: "fail"}
			if convert.NullOnError {
				document.Convert.OnError = "null"
			}
		}
		if column.Members == nil {
			document.Type = literal(FormatType(column.Type))
			continue
		}
		document.Type = literal(column.Type.Type())
		switch members := columnDocuments(column.Members); {
		case schematree.KindOf(column.Type) == schematree.List && len(members) == 1:
			document.Element, members[0].Name = members[0], ""
		case schematree.KindOf(column.Type) == schematree.Map && len(members) == 2:
			document.Key, document.Value = members[0], members[1]
			document.Key.Name, document.Key.Nullable, document.Value.Name = "", nil, ""
		default:
			document.Fields = members
		}
	}
	return documents
}
