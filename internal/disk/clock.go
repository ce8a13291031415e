package disk

import "time"

// IsStableTime reports whether a file's timestamp is old enough that any further write must change it.
// Two writes within one tick of a file system's clock get the same time.
func IsStableTime(stamp time.Time) bool {
	tick := 20 * time.Millisecond
	if stamp.Nanosecond() == 0 {
		tick = 2 * time.Second
	}
	return time.Since(stamp).Abs() >= tick
}
