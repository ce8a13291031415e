package source

import (
	"bytes"
	"time"
)

// Moment is a date, perhaps with a time, as spreadsheets and databases write them.
type Moment struct {
	Micros       int64 // since 1970, in UTC if zoned
	Timed, Zoned bool
	// Swappable marks day and month as numbers that are written in either order, as in 01/02/2024.
	Swappable bool
}

// dateText is the rest of a cell. Its methods consume what they read.
type dateText []byte

func (t *dateText) accept(choices string) byte {
	for i := 0; len(*t) > 0 && i < len(choices); i++ {
		if (*t)[0] == choices[i] {
			*t = (*t)[1:]
			return choices[i]
		}
	}
	return 0
}

func (t *dateText) number(most int) (value, digits int) {
	for ; digits < min(most, len(*t)) && IsDigit((*t)[digits]); digits++ {
		value = value*10 + int((*t)[digits]-'0')
	}
	*t = (*t)[digits:]
	return value, digits
}

// pair reads two digits, and returns -1 unless they are below limit.
func (t *dateText) pair(limit int) int {
	if value, digits := t.number(2); digits == 2 && value < limit {
		return value
	}
	return -1
}

// monthName reads an English month, in full or in three letters, or returns 0.
func (t *dateText) monthName() int {
	n := 0
	for n < len(*t) && (*t)[n]|0x20-'a' < 26 {
		n++
	}
	for month := time.January; n >= 3 && month <= time.December; month++ {
		if name := month.String(); (n == 3 || n == len(name)) && bytes.EqualFold((*t)[:n], []byte(name[:n])) {
			*t = (*t)[n:]
			return int(month)
		}
	}
	return 0
}

// ParseMoment reads a whole cell. Order is AsDayFirst or AsMonthFirst. Years have four digits.
func ParseMoment(cell []byte, order Readings) (m Moment, ok bool) {
	t := dateText(cell)
	var year, month, day, digits int
	if month = t.monthName(); month != 0 {
		t.accept(" ")
		day, _ = t.number(2)
		t.accept(",")
		t.accept(" ")
		year, digits = t.number(4)
	} else {
		first, firstDigits := t.number(4)
		mark := t.accept("-/. ")
		month = t.monthName()
		named := month != 0
		if !named {
			month, _ = t.number(2)
		}
		if mark == 0 || mark == ' ' && !named || t.accept("-/. ") != mark {
			return m, false
		}
		if firstDigits == 4 {
			year, digits = first, firstDigits
			day, _ = t.number(2)
		} else {
			year, digits = t.number(4)
			day, m.Swappable = first, !named && mark != '.' && first != month
			if m.Swappable && order == AsMonthFirst {
				day, month = month, day
			}
		}
	}
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if digits != 4 || year == 0 || month < 1 || month > 12 || day < 1 || day > 28 && date.Day() != day {
		return m, false
	}
	m.Micros = date.UnixMicro()
	if m.Timed = t.accept("T ") != 0; m.Timed && (!m.addTime(&t) || !m.addZone(&t)) {
		return m, false
	}
	return m, len(t) == 0
}

func (m *Moment) addTime(t *dateText) bool {
	hour, digits := t.number(2)
	if digits == 0 || hour > 23 || t.accept(":") == 0 {
		return false
	}
	minute, second, micros := t.pair(60), 0, 0
	if t.accept(":") != 0 {
		second = t.pair(60)
		if t.accept(".") != 0 {
			micros, digits = t.number(6)
			micros *= int(powersOfTen[6-digits])
			*t = bytes.TrimLeft(*t, "0") // any other digit is finer than a table can hold
		}
	}
	m.Micros += int64((hour*60+minute)*60+second)*1e6 + int64(micros)
	return minute >= 0 && second >= 0 && digits > 0
}

func (m *Moment) addZone(t *dateText) bool {
	sign := t.accept("Z+-")
	if m.Zoned = sign != 0; sign == 0 || sign == 'Z' {
		return true
	}
	hours, minutes := t.pair(24), 0
	if t.accept(":") != 0 || len(*t) > 0 {
		minutes = t.pair(60)
	}
	offset := int64(hours*60+minutes) * 60e6
	if sign == '-' {
		offset = -offset
	}
	m.Micros -= offset
	return hours >= 0 && minutes >= 0
}
