package stac

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/github/go-spdx/v2/spdxexp/spdxlicenses"

	"github.com/firn/firn/internal/suggest"
)

const otherLicense = "other"

// License returns the official spelling of an SPDX id, or of "other", which needs a link to the text.
func License(typed string, linked bool) (string, error) {
	known := slices.Concat([]string{otherLicense}, spdxlicenses.GetLicenses(), spdxlicenses.GetDeprecated())
	spelled := strings.Join(strings.Fields(typed), "-") // as in "CC BY 4.0"
	switch i := slices.IndexFunc(known, func(id string) bool { return strings.EqualFold(id, spelled) }); {
	case i < 0:
		return "", fmt.Errorf("%q is not an SPDX id%s", typed, suggest.Hint(spelled, known))
	case known[i] == otherLicense && !linked:
		return "", errors.New(`"other" needs the address of its text`)
	default:
		return known[i], nil
	}
}
