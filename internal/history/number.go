package history

import (
	"fmt"

	"github.com/Masterminds/semver/v3"
)

// FirstNumber is that of a collection's first version.
const FirstNumber = "1.0.0"

// HighestNumber returns the greatest of the numbers that are semantic versions, or nil.
func HighestNumber(numbers ...string) (highest *semver.Version) {
	for _, number := range numbers {
		if v, err := semver.StrictNewVersion(number); err == nil && (highest == nil || v.GreaterThan(highest)) {
			highest = v
		}
	}
	return highest
}

// NextNumber is the next minor or major number above the highest so far.
func NextNumber(highest *semver.Version, major bool) string {
	switch {
	case highest == nil:
		return FirstNumber
	case major:
		return highest.IncMajor().String()
	}
	return highest.IncMinor().String()
}

// CheckNumber refuses an explicit number unless it is a semantic version above highest, which may be nil.
func CheckNumber(number string, highest *semver.Version) error {
	v, err := semver.StrictNewVersion(number)
	if err != nil {
		return fmt.Errorf("%q is %w: write it as MAJOR.MINOR.PATCH, such as 1.2.0", number, ErrBadVersion)
	}
	if highest != nil && !v.GreaterThan(highest) {
		return fmt.Errorf("%w: %s is not above %s, the highest used so far; take %s or higher", ErrUsedVersion, number, highest, highest.IncPatch())
	}
	return nil
}
