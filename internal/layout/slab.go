package layout

import (
	"sync"

	"github.com/firn/firn/internal/hugepage"
)

// slabs hands out the memory for records. It takes large pieces once there are many rows, so that
// the system can back them with huge pages: a fault for each small page costs more than filling it.
type slabs struct {
	mu    sync.Mutex
	free  []byte
	taken int
	// largest limits a slab, so that its unused part is small compared with the budget.
	largest int
}

func (s *slabs) take(size int) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken += size
	if size > len(s.free) {
		slab := min(s.taken, s.largest)
		if size > slab/4 {
			return hugepage.Make[byte](size)
		}
		s.free = hugepage.Make[byte](slab)
	}
	taken := s.free[:size:size]
	s.free = s.free[min((size+7)&^7, len(s.free)):] // aligned for numbers
	return taken
}
