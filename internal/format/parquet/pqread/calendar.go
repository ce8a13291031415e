package pqread

import (
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // not every system has the zone that a file names

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/firn/firn/internal/format/parquet/leaf"
)

// Spark before 3.0, and later ones in their LEGACY mode, count days as java.util.Calendar does: by the
// Julian calendar until 1582, and with a zone's present offset until 1900. Parquet and Iceberg use
// the Gregorian calendar throughout.
const (
	firstGregorianDay = -141427                // 15 October 1582
	firstZonedMicros  = -2_208_988_800_000_000 // 1 January 1900
	microsPerDay      = 86_400_000_000
)

// usesLegacyCalendar applies Spark's own test to the footer.
func usesLegacyCalendar(footer metadata.KeyValueMetadata, column *schema.Column) bool {
	version := footer.FindValue("org.apache.spark.version")
	if version == nil {
		return false
	}
	if column.PhysicalType() == parquet.Types.Int96 {
		return *version < "3.1.0" || footer.FindValue("org.apache.spark.legacyINT96") != nil
	}
	// Timestamps with no zone came after the change of calendar.
	if t, ok := column.LogicalType().(schema.TimestampLogicalType); ok && !t.IsAdjustedToUTC() {
		return false
	}
	return *version < "3.0.0" || footer.FindValue("org.apache.spark.legacyDateTime") != nil
}

// inLegacyCalendar returns a type that fits only values which the two calendars agree on, and falls
// back on converting them.
func inLegacyCalendar(t leafType, footer metadata.KeyValueMetadata) leafType {
	rebased := t
	rebased.notice = "has old dates in Spark's legacy calendar, which are converted to keep their day and time"
	switch t.stored.ID() {
	case arrow.DATE32:
		t.buffers, rebased.buffers = rebasing[int32](t.buffers, firstGregorianDay, nil), rebasing(t.buffers, firstGregorianDay, gregorianDay[int32])
	case arrow.TIMESTAMP:
		zone := writersZone(footer)
		rebased.notice += fmt.Sprintf(" in the zone %s", zone)
		t.buffers, rebased.buffers = rebasing[int64](t.buffers, firstZonedMicros, nil), rebasing(t.buffers, firstZonedMicros, gregorianMicros(zone))
	default:
		return t
	}
	t.fallback = &rebased
	return t
}

// rebasing applies rebase to the values before a limit. Without rebase, those do not fit.
func rebasing[T int32 | int64](convert converter, limit T, rebase func(T) T) converter {
	return func(values leaf.Values, s slots) ([]*memory.Buffer, error) {
		buffers, err := convert(values, s)
		if err != nil {
			return nil, err
		}
		numbers := slices.Clone(arrow.GetData[T](buffers[0].Bytes())) // they may be a dictionary's own
		for i, v := range numbers {
			if v < limit && rebase == nil {
				return nil, errUnfit
			} else if v < limit {
				numbers[i] = rebase(v)
			}
		}
		return []*memory.Buffer{memory.NewBufferBytes(arrow.GetBytes(numbers))}, nil
	}
}

// gregorianDay returns the day that has, in the Gregorian calendar, the year, month and day that this one has in the Julian.
func gregorianDay[T int32 | int64](day T) T {
	if day >= firstGregorianDay {
		return day
	}
	const marchOfYear0, daysIn4Years = -719470, 1461
	sinceMarch := int64(day) - marchOfYear0
	year := floorDiv(4*sinceMarch+3, daysIn4Years)
	dayOfYear := sinceMarch - floorDiv(year*daysIn4Years, 4)
	return T(time.Date(int(year), time.March, 1+int(dayOfYear), 0, 0, 0, 0, time.UTC).Unix() / 86400)
}

func gregorianMicros(zone *time.Location) func(int64) int64 {
	_, winter := time.Date(2030, time.January, 1, 0, 0, 0, 0, zone).Zone()
	_, summer := time.Date(2030, time.July, 1, 0, 0, 0, 0, zone).Zone()
	standard := int64(min(winter, summer)) * 1e6
	return func(micros int64) int64 {
		day := floorDiv(micros+standard, microsPerDay)
		ofDay := micros + standard - day*microsPerDay
		return time.Date(1970, time.January, 1+int(gregorianDay(day)), 0, 0, int(ofDay/1e6), int(ofDay%1e6)*1000, zone).UnixMicro()
	}
}

func floorDiv(a, b int64) int64 { return (a - (a%b+b)%b) / b }

// writersZone is the session's zone, which Spark records since 3.2. Without it, it is UTC.
func writersZone(footer metadata.KeyValueMetadata) *time.Location {
	name := footer.FindValue("org.apache.spark.timeZone")
	if name == nil {
		return time.UTC
	}
	if zone, err := time.LoadLocation(*name); err == nil {
		return zone
	}
	if offset, err := time.Parse("Z07:00", strings.TrimLeft(*name, "GMTUC")); err == nil {
		_, seconds := offset.Zone()
		return time.FixedZone(*name, seconds)
	}
	return time.UTC
}
