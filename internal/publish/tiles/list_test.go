package tiles

import "testing"

func TestListKeepsItsOrderOnDisk(t *testing.T) {
	var l list
	defer l.close()
	const count = 3000
	for i := range int64(count) {
		values := make([]byte, i*i%9000+blockBytes*(i%500/499))
		if err := l.add(appendFeature(nil, points, values, &paths{[]point{{i, -i}}, []int{1}})); err != nil {
			t.Fatal(err)
		}
	}
	var shape paths
	var n int64
	err := l.each(func(f feature) error {
		if f.read(&shape, point{}, 0); shape.points[0] != (point{n, -n}) {
			t.Fatalf("feature %d is at %v", n, shape.points)
		}
		n++
		return nil
	})
	if err != nil || n != count || l.scratch == nil || l.bytes > listBytes+2*blockBytes {
		t.Errorf("read %d features, with %d bytes in memory: %v", n, l.bytes, err)
	}
}
