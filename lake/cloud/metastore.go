package cloud

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/lake"
)

// Glue, Hive and DynamoDB keep a table's pointer among its parameters.
const (
	pointerKey         = "metadata_location"
	previousPointerKey = "previous_metadata_location"
	externalTable      = "EXTERNAL_TABLE"
)

var metastoreLimits = lake.CatalogLimits{NoTransactions: true, PlainNames: true}

func pointerParameters(old map[string]string, swap lake.Swap) map[string]string {
	parameters := map[string]string{}
	maps.Copy(parameters, old)
	parameters["table_type"], parameters[pointerKey] = "ICEBERG", swap.To
	if swap.From != "" {
		parameters[previousPointerKey] = swap.From
	}
	return parameters
}

func isIceberg(parameters map[string]string) bool {
	return strings.EqualFold(parameters["table_type"], "iceberg")
}

func pointerIn(parameters map[string]string) (string, error) {
	if !isIceberg(parameters) {
		return "", errors.New("the name belongs to something that is not an Iceberg table")
	}
	return parameters[pointerKey], nil
}

// databaseProperties and databaseParameters convert between a namespace's properties and a
// database, which has fields of its own for the location and the description.
func databaseProperties(parameters map[string]string, location, descriptionKey, description string) map[string]string {
	props := map[string]string{"location": location, descriptionKey: description}
	maps.DeleteFunc(props, func(_, value string) bool { return value == "" })
	maps.Copy(props, parameters)
	return props
}

func databaseParameters(props map[string]string, descriptionKey string) map[string]string {
	parameters := maps.Clone(props)
	delete(parameters, "location")
	delete(parameters, descriptionKey)
	return parameters
}

// hiveType names a type for the copy of the schema that a metastore shows in its own tools.
func hiveType(t iceberg.Type) string {
	switch t := t.(type) {
	case *iceberg.StructType:
		fields := make([]string, len(t.FieldList))
		for i, field := range t.FieldList {
			fields[i] = hiveName(field.Name) + ":" + hiveType(field.Type)
		}
		return "struct<" + strings.Join(fields, ",") + ">"
	case *iceberg.ListType:
		return "array<" + hiveType(t.Element) + ">"
	case *iceberg.MapType:
		return "map<" + hiveType(t.KeyType) + "," + hiveType(t.ValueType) + ">"
	case iceberg.DecimalType:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision(), t.Scale())
	case iceberg.BooleanType, iceberg.Int32Type, iceberg.Float32Type, iceberg.Float64Type, iceberg.DateType:
		return t.String()
	case iceberg.Int64Type:
		return "bigint"
	case iceberg.TimestampType, iceberg.TimestampTzType, iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return "timestamp"
	case iceberg.StringType, iceberg.TimeType, iceberg.UUIDType:
		return "string"
	}
	return "binary"
}

// hiveName keeps a field's name from breaking the type that it is part of.
func hiveName(name string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || strings.ContainsRune("<>:,;()`", r) {
			return '_'
		}
		return r
	}, name)
}

// oneLine fits a column's name or comment into a metastore's 255 bytes.
func oneLine(s string) string {
	s = strings.Join(strings.Fields(s), " ")
	return strings.ToValidUTF8(s[:min(len(s), 255)], "")
}
