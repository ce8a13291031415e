package change

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/iceberg/properties"
)

const columnMetricsPrefix = "write.metadata.metrics.column."

// managed reports whether a property is Firn's own bookkeeping, which is never compared or shown in a contract.
func managed(key string) bool {
	return strings.HasPrefix(key, "firn.") || strings.HasPrefix(key, "portolake.") || key == table.DefaultNameMappingKey
}

func checkKey(key string) error {
	switch {
	case key == "":
		return errors.New("a property needs a name")
	case managed(key) && key != table.DefaultNameMappingKey:
		return errors.New("that property is Firn's own")
	case slices.Contains(table.ReservedProperties[:], key):
		return errors.New("that name is reserved by Iceberg, and is no table property")
	}
	return nil
}

// checkValue refuses a property value that would make other engines fail on every write.
func checkValue(key, value string) error {
	oneOf := func(choices ...string) error {
		if slices.Contains(choices, strings.ToLower(value)) {
			return nil
		}
		return fmt.Errorf("it must be one of %s", strings.Join(choices, ", "))
	}
	switch key {
	case "write.format.default", "write.delete.format.default":
		return oneOf("parquet", "avro", "orc")
	case "write.parquet.compression-codec", "write.delete.parquet.compression-codec":
		return oneOf(pq.CodecNames()...)
	case "write.distribution-mode":
		return oneOf("none", "hash", "range")
	case "write.delete.mode", "write.update.mode", "write.merge.mode":
		return oneOf("copy-on-write", "merge-on-read")
	case "write.metadata.compression-codec":
		return oneOf("none", "gzip")
	case table.DefaultNameMappingKey:
		return json.Unmarshal([]byte(value), new(iceberg.NameMapping))
	}
	if key == "write.metadata.metrics.default" || strings.HasPrefix(key, columnMetricsPrefix) {
		var width int
		if _, err := fmt.Sscanf(strings.ToLower(value), "truncate(%d)", &width); err == nil && width > 0 {
			return nil
		}
		return oneOf("none", "counts", "full", "truncate(N)")
	}
	family, _, _ := strings.Cut(key, ".")
	if !slices.Contains([]string{"write", "read", "commit", "history"}, family) {
		return nil
	}
	for _, suffix := range []string{"-bytes", "-ms", "-limit", "-to-keep", "-to-merge", "-versions-max", ".num-retries"} {
		if n, err := strconv.ParseInt(value, 10, 64); strings.HasSuffix(key, suffix) && (err != nil || n < 0 || n == 0 && suffix == "-bytes") {
			return errors.New("it must be a positive whole number")
		}
	}
	return nil
}

func (c SetProperty) apply(d *draft) (Change, error) {
	old, had := d.properties[c.Key]
	if had && old == c.Value {
		return nil, nil
	}
	if err := errors.Join(checkKey(c.Key), checkValue(c.Key, c.Value)); err != nil {
		return nil, err
	}
	if c.Old = nil; had {
		c.Old = &old
	}
	d.properties[c.Key] = c.Value
	return c, nil
}

func (c RemoveProperty) apply(d *draft) (Change, error) {
	old, had := d.properties[c.Key]
	if !had {
		return nil, nil
	}
	if err := checkKey(c.Key); err != nil {
		return nil, err
	}
	c.Old = &old
	delete(d.properties, c.Key)
	return c, nil
}

// applyWithProperties applies a change to a column, and renames or removes the table properties that refer to it.
func (d *draft) applyWithProperties(c Change) (Change, error) {
	for key := range d.properties {
		if _, ok := properties.ColumnOf(key); ok {
			before := d.visibleSchema()
			done, err := c.apply(d)
			d.properties = properties.FollowColumns(d.properties, before, d.visibleSchema())
			return done, err
		}
	}
	return c.apply(d)
}

func (d *draft) visibleSchema() *iceberg.Schema {
	return iceberg.NewSchema(0, d.root.Fields(d.retired)...)
}

// extendNameMapping adds the draft's column names to the table's name mapping, if it has one. Otherwise a file
// without field ids that is registered later would read as null in those columns. It never takes a name from another
// field.
func (d *draft) extendNameMapping() error {
	text, ok := d.properties[table.DefaultNameMappingKey]
	if !ok {
		return nil
	}
	var mapping iceberg.NameMapping
	if err := json.Unmarshal([]byte(text), &mapping); err != nil {
		return fmt.Errorf("property %s: %w", table.DefaultNameMappingKey, err)
	}
	extended, err := json.Marshal(extendMapping(mapping, d.root))
	d.properties[table.DefaultNameMappingKey] = string(extended)
	return err
}

func extendMapping(mapping []iceberg.MappedField, parent *node) []iceberg.MappedField {
	for _, n := range parent.Members {
		taken := slices.ContainsFunc(mapping, func(m iceberg.MappedField) bool { return slices.Contains(m.Names, n.Name) })
		at := slices.IndexFunc(mapping, func(m iceberg.MappedField) bool { return m.FieldID != nil && *m.FieldID == n.ID })
		if at < 0 && taken {
			continue
		}
		if at < 0 {
			at, mapping = len(mapping), append(mapping, iceberg.MappedField{FieldID: new(n.ID)})
		}
		if !taken {
			mapping[at].Names = append(mapping[at].Names, n.Name)
		}
		mapping[at].Fields = extendMapping(mapping[at].Fields, n)
	}
	return mapping
}
