package pqread

import (
	"bytes"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// writeColumn makes a file of one primitive column, with any schema and these keys and values in its footer.
func writeColumn[T any](t *testing.T, column schema.Node, values []T, defs, reps []int16, pairs ...string) []byte {
	var out bytes.Buffer
	w := file.NewParquetWriter(&out, schema.MustGroup(schema.NewGroupNode("root", parquet.Repetitions.Required, schema.FieldList{column}, -1)))
	group, err := w.AppendRowGroupChecked()
	if err != nil {
		t.Fatal(err)
	}
	chunk, err := group.NextColumn()
	if err != nil {
		t.Fatal(err)
	}
	_, err = chunk.(interface {
		WriteBatch([]T, []int16, []int16) (int64, error)
	}).WriteBatch(values, defs, reps)
	for i := 0; i < len(pairs); i += 2 {
		err = errors.Join(err, w.AppendKeyValueMetadata(pairs[i], pairs[i+1]))
	}
	if err := errors.Join(err, chunk.Close(), group.Close(), w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func expectColumn(t *testing.T, data []byte, want, notice string) {
	t.Helper()
	f, columns, err := readInput(data)
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(columns[0], " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if notices := strings.Join(f.Notices, "\n"); !strings.Contains(notices, notice) || (notice == "") != (notices == "") {
		t.Errorf("notices = %q, want %q", notices, notice)
	}
}

func primitive(logical schema.LogicalType, physical parquet.Type) schema.Node {
	return schema.MustPrimitive(schema.NewPrimitiveNodeLogical("c", parquet.Repetitions.Required, logical, physical, -1, -1))
}

func TestSparksLegacyCalendar(t *testing.T) {
	const version, legacy, zone = "org.apache.spark.version", "org.apache.spark.legacyDateTime", "org.apache.spark.timeZone"
	date := primitive(schema.DateLogicalType{}, parquet.Types.Int32)
	days := []int32{-719164, -354221, -141428, -141427, 0}
	const asWritten = `"0001-01-01" "1000-03-01" "1582-10-04" "1582-10-15" "1970-01-01"` // 29 February 1000 has no Gregorian twin
	expectColumn(t, writeColumn(t, date, days, nil, nil, version, "3.5.0", legacy, ""), asWritten, "legacy calendar")
	expectColumn(t, writeColumn(t, date, days, nil, nil, version, "2.4.8"), asWritten, "legacy calendar")
	expectColumn(t, writeColumn(t, date, days[:1], nil, nil, version, "3.5.0"), `"0000-12-30"`, "")
	expectColumn(t, writeColumn(t, date, days[3:], nil, nil, version, "2.4.8"), `"1582-10-15" "1970-01-01"`, "")

	// Midnight of 1 January 1 in Los Angeles, whose mean time was 7:52:58 behind Greenwich.
	instant := primitive(schema.NewTimestampLogicalType(true, schema.TimeUnitMicros), parquet.Types.Int64)
	midnight := []int64{-719164*microsPerDay + 8*time.Hour.Microseconds()}
	expectColumn(t, writeColumn(t, instant, midnight, nil, nil, version, "3.5.0", legacy, "", zone, "America/Los_Angeles"), `"0001-01-01T07:52:58Z"`, "Los_Angeles")
	expectColumn(t, writeColumn(t, instant, midnight, nil, nil, version, "3.5.0", legacy, "", zone, "GMT-08:00"), `"0001-01-01T08:00:00Z"`, "GMT-08:00")

	int96, first := primitive(schema.NoLogicalType{}, parquet.Types.Int96), []parquet.Int96{parquet.NewInt96([3]uint32{0, 0, 1721424})}
	expectColumn(t, writeColumn(t, int96, first, nil, nil, version, "3.0.1"), `"0001-01-01T00:00:00"`, "UTC")
}

func TestINT96ThatNoTypeHoldsIsNotCalledDamaged(t *testing.T) {
	data := writeColumn(t, primitive(schema.NoLogicalType{}, parquet.Types.Int96), []parquet.Int96{parquet.NewInt96([3]uint32{1, 0, 5373484})}, nil, nil)
	_, _, err := readInput(data)
	if _, ok := errors.AsType[UnsupportedError](err); !ok || !strings.Contains(err.Error(), "round it") {
		t.Errorf("error = %v", err)
	}
}

func TestALegacyListOfLists(t *testing.T) {
	list := func(name string, repetition parquet.Repetition, child schema.Node) schema.Node {
		return schema.MustGroup(schema.NewGroupNodeLogical(name, repetition, schema.FieldList{child}, schema.ListLogicalType{}, -1))
	}
	repeated := parquet.Repetitions.Repeated
	inner := list("array", repeated, schema.NewInt32Node("array", repeated, -1))
	expectColumn(t, writeColumn(t, list("a", parquet.Repetitions.Required, inner), []int32{1, 2, 3, 4}, []int16{2, 2, 2, 2, 1, 0}, []int16{0, 2, 1, 2, 0, 0}), "[[1,2],[3,4]] [[]] []", "")
	expectColumn(t, writeColumn(t, list("a", parquet.Repetitions.Required, list("array", repeated, inner)), []int32{1, 2}, []int16{3, 3}, []int16{0, 2}), "[[[1],[2]]]", "")
}

func TestAnUnknownLogicalTypeIsReadAsItIsStored(t *testing.T) {
	data := writeColumn(t, primitive(schema.NullLogicalType{}, parquet.Types.Int32), []int32{7}, nil, nil)
	// The logical type follows the name. Its member 11 becomes member 9, which no type has.
	newer := bytes.Replace(data, []byte("\x01c\x6c\xbc\x00\x00"), []byte("\x01c\x6c\x9c\x00\x00"), 1)
	expectColumn(t, newer, "7", "does not know")
}

func TestTheRowGroupsOfAnInputAreNotKeptDecoded(t *testing.T) {
	data := write(t, longRows(1000, func(int) int { return 1 }, false), parquet.WithMaxRowGroupLength(1))
	held := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := held()
	f, err := Open(t.Context(), bytes.NewReader(data), int64(len(data)), Options{Input: true})
	if grown := held() - before; err != nil || grown > 2*f.footer.data.Size() {
		t.Errorf("a footer of %d bytes takes %d: %v", f.footer.data.Size(), grown, err)
	}
}
