package shapefile

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/firn/firn/internal/format/source"
)

var errCodePage = &source.Refusal{Reason: "the text in its .dbf is not in the code page that it is taken to have; " +
	"name the right one, such as UTF-8, 1252 or 932, in a .cpg file beside it or, if there is none, with --encoding"}

// codePage is the encoding of a dBASE table's text.
type codePage struct {
	encoding encoding.Encoding // nil for UTF-8
	guessed  bool
}

// guessAgain changes a guess of UTF-8 to Windows-1252. It reports false if the code page was declared rather than
// guessed.
func (c *codePage) guessAgain() bool {
	guessed := c.guessed
	if guessed {
		*c = codePage{encoding: charmap.Windows1252}
	}
	return guessed
}

// languageDrivers lists the values of a table's language byte that stand for each code page.
// The commonest, 0x57, means only "that of the writer's computer", and so declares nothing.
var languageDrivers = [...]struct{ page, drivers string }{
	{"437", "\x01\x09\x0b\x0d\x0f\x11\x15\x18\x19\x1b"}, {"850", "\x02\x0a\x0e\x10\x12\x14\x16\x1a\x1d\x25\x37"},
	{"852", "\x1f\x22\x23\x40\x64\x87"}, {"860", "\x24"}, {"863", "\x1c\x6c"}, {"865", "\x08\x17\x66"}, {"866", "\x26\x65"},
	{"737", "\x6a\x86"}, {"857", "\x6b\x88"}, {"861", "\x67"}, {"874", "\x50\x7c"},
	{"932", "\x13\x7b"}, {"936", "\x4d\x7a"}, {"949", "\x4e\x79"}, {"950", "\x4f\x78"},
	{"1250", "\xc8"}, {"1251", "\xc9"}, {"1252", "\x03\x58\x59"}, {"1253", "\xcb"}, {"1254", "\xca"},
	{"1255", "\x7d"}, {"1256", "\x7e"}, {"1257", "\xcc"}, {"10000", "\x04"}, {"10007", "\x96"},
}

// findCodePage goes by the text of the .cpg, or else by the encoding that the user named, or else by the table's language byte.
func findCodePage(declared, named string, driver byte) (codePage, error) {
	if name := strings.ToLower(declared); name != "" && name != "system" && name != "ansi" && name != "oem" {
		return codePageNamed(declared, unknownCodePage)
	}
	if named != "" {
		return codePageNamed(named, source.UnknownEncoding)
	}
	for _, d := range languageDrivers {
		if strings.IndexByte(d.drivers, driver) >= 0 {
			return codePageNamed(d.page, unknownCodePage)
		}
	}
	return codePage{guessed: true}, nil
}

func codePageNamed(name string, unknown func(name string) error) (codePage, error) {
	found := cmp.Or(source.EncodingNamed(standardLabel(strings.ToLower(name))), source.EncodingNamed(name))
	switch found {
	case nil:
		return codePage{}, unknown(name)
	case unicode.UTF8:
		return codePage{}, nil
	}
	return codePage{encoding: found}, nil
}

func unknownCodePage(name string) error {
	return fmt.Errorf("the code page %s is not one that Firn knows; correct the .cpg file, or export the layer as UTF-8", source.Excerpt([]byte(name)))
}

// standardLabel respells Esri's names, such as "ANSI 1250", "OEM 866", "88591" and "SJIS".
func standardLabel(name string) string {
	name = strings.NewReplacer(" ", "", "-", "", "_", "").Replace(name)
	for _, prefix := range []string{"ansi", "oem", "windows", "win", "cp", "iso"} {
		name = strings.TrimPrefix(name, prefix)
	}
	labels := map[string]string{
		"65001": "utf-8", "932": "shift_jis", "936": "gbk", "54936": "gb18030", "949": "euc-kr", "950": "big5", "874": "windows-874",
		"10000": "macintosh", "10007": "x-mac-cyrillic", "20866": "koi8-r", "28591": "iso-8859-1", "28592": "iso-8859-2", "28605": "iso-8859-15",
	}
	switch {
	case labels[name] != "":
		return labels[name]
	case strings.HasPrefix(name, "8859"):
		return "iso-8859-" + name[4:]
	case strings.HasPrefix(name, "125"):
		return "windows-" + name
	case len(name) == 3 && source.IsDigit(name[0]):
		return "cp" + name
	}
	return name
}

// textDecoder converts text to UTF-8. What it returns may point into decoded.
type textDecoder struct {
	from    *encoding.Decoder // nil for UTF-8
	strict  bool              // UTF-8 is only a guess
	decoded []byte
}

func (c codePage) decoder() textDecoder {
	switch {
	case c.encoding != nil:
		return textDecoder{from: c.encoding.NewDecoder()}
	case c.guessed:
		return textDecoder{strict: true}
	}
	return textDecoder{}
}

// decode drops half a character from the end of text that may have been cut.
func (d *textDecoder) decode(text []byte, mayBeCut bool) ([]byte, error) {
	if !slices.ContainsFunc(text, func(c byte) bool { return c >= utf8.RuneSelf }) {
		return text, nil
	}
	if d.from == nil {
		for cut := 0; cut < utf8.UTFMax && cut <= len(text) && (cut == 0 || mayBeCut); cut++ {
			whole, rest := text[:len(text)-cut], text[len(text)-cut:]
			// "café" in Windows-1252 looks like cut UTF-8, so a guess needs more to go on.
			if !utf8.FullRune(rest) && utf8.Valid(whole) && (!d.strict || utf8.RuneCount(whole) < len(whole)) {
				return whole, nil
			}
		}
		return nil, errCodePage
	}
	at := len(d.decoded)
	var err error
	d.decoded, _, err = transform.Append(d.from, d.decoded, text)
	text, invalid := d.decoded[at:], []byte(string(utf8.RuneError))
	if mayBeCut {
		text = bytes.TrimSuffix(text, invalid)
	}
	if err != nil || bytes.Contains(text, invalid) {
		return nil, errCodePage
	}
	return text, nil
}
