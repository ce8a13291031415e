package render

import (
	"io"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// progressDelay keeps a bar from flashing up for work that is over at once.
const progressDelay = 300 * time.Millisecond

// Progress is a bar that appears on a terminal once work has taken a moment, and vanishes when
// it is over. It is safe for concurrent use, and does nothing where w is not a terminal.
type Progress struct {
	mu        sync.Mutex
	w         io.Writer
	terminal  bool
	started   time.Time
	stage     string
	container *mpb.Progress
	bar       *mpb.Bar
}

// NewProgress returns a bar that will draw on w.
func NewProgress(w io.Writer) *Progress {
	return &Progress{w: w, terminal: IsTerminal(w), started: time.Now()}
}

// Update says that done of total units of a stage are finished. A total below 1 is unknown.
func (p *Progress) Update(stage string, done, total int64) {
	if !p.terminal || time.Since(p.started) < progressDelay {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar == nil || stage != p.stage {
		p.clear()
		p.start(stage, total)
	}
	p.bar.SetTotal(max(total, done), false)
	p.bar.SetCurrent(done)
}

func (p *Progress) start(stage string, total int64) {
	var filler mpb.BarFillerBuilder = mpb.BarStyle()
	amount := decor.Percentage(decor.WC{W: 5})
	if total < 1 {
		filler, amount = mpb.SpinnerStyle().PositionLeft(), decor.Name("")
	}
	p.stage = stage
	p.container = mpb.New(mpb.WithOutput(p.w), mpb.WithWidth(32))
	p.bar = p.container.New(0, filler,
		mpb.PrependDecorators(decor.Name(Safe(stage))), mpb.AppendDecorators(amount))
}

// Clear takes the bar off the screen. A later Update brings it back.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
}

func (p *Progress) clear() {
	if p.bar != nil {
		p.bar.Abort(true)
		p.container.Wait()
		p.bar = nil
	}
}
