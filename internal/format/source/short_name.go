package source

import (
	"strconv"
	"strings"
)

// ShortNameBytes is how long the name of a Shapefile's column may be.
const ShortNameBytes = 10

// ShortName is what a restored Shapefile calls a column whose name is too long: the start of the name, and
// its field id. The id keeps it from ever standing for another column, whatever is added or dropped later.
func ShortName(name string, id int) string {
	suffix := "_" + strconv.Itoa(id)
	return strings.ToValidUTF8(name[:min(len(name), ShortNameBytes-len(suffix))], "") + suffix
}

// ShortNameID returns the field id in short, if that is a [ShortName] of name, and else 0.
func ShortNameID(short, name string) int {
	if len(name) <= ShortNameBytes || len(short) > ShortNameBytes {
		return 0
	}
	id, err := strconv.Atoi(short[strings.LastIndexByte(short, '_')+1:])
	if err != nil || len(strconv.Itoa(id)) >= ShortNameBytes || ShortName(name, id) != short {
		return 0
	}
	return id
}
