package proof

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// alterColumns runs a migration of steps such as "a>b" (rename), "+a" (add), "-a" (drop) and "~a:string" (convert).
func (f *folder) alterColumns(number int, steps string) {
	text := "def upgrade(ctx):\n"
	for step := range strings.FieldsSeq(steps) {
		if from, to, renames := strings.Cut(step, ">"); renames {
			text += fmt.Sprintf("    ctx.enforce_rename('places', %q, %q)\n", from, to)
		} else if name, to, converts := strings.Cut(step[1:], ":"); converts {
			text += fmt.Sprintf("    ctx.convert_column('places', %q, %q)\n", name, to)
		} else if step[0] == '+' {
			text += fmt.Sprintf("    ctx.enforce_column('places', %q, 'long')\n", name)
		} else {
			text += fmt.Sprintf("    ctx.delete_column('places', %q)\n", name)
		}
	}
	f.write(fmt.Sprintf("migrations/%04d_m.star", number), text)
	f.must("migrate")
}

func lines(rows string) string { return strings.ReplaceAll(rows, " ", "\n") + "\n" }

func TestAHeaderDecidesWhichNamesAFileUses(t *testing.T) {
	const file, first, chain = "places/a.csv", "id,name,label 1,N,L", "name>old_name label>name"
	// Each step is a migration, a restore or the rows of a file. Want has the columns in alphabetical order, or a refusal.
	for name, c := range map[string]struct{ steps, want string }{
		"old names over a restored file":     {first + ";" + chain + ";restore;id,name,label 1,N,L 2,M,K", "1,L,N 2,K,M"},
		"old names with a dropped one":       {first + ";-name label>name;restore;id,name,label 1,N,L 2,M,K", "1,L 2,K"},
		"new names, and then the old ones":   {first + ";" + chain + ";id,old_name,name 1,N,L 3,O,P;id,name,label 1,N,L 2,M,K", "1,L,N 2,K,M"},
		"names shift onto a dropped one":     {"id,a,b,c 1,A,B,C;+k;restore;-a b>a c>b;id,a,b,k 1,B,C, 2,D,E,", "B,C,1, D,E,2,"},
		"names shift, and one is added":      {"id,prev,cur 1,10,20;prev>prev2 cur>prev +cur;id,prev2,prev,cur 1,10,20,30", "30,1,20,10"},
		"names shift along":                  {"id,a,b,c 1,A,B,C;a>z b>a c>b;id,z,a,b 1,A,B,C 2,D,E,F", "B,C,1,A E,F,2,D"},
		"a header fits two namings":          {first + ";" + chain + ";id,name 1,L 2,K", "could be"},
		"a new column after a swap":          {"id,a,b 1,A,B;a>t b>a t>b;id,a,b,c 1,A,B,C", "could be"},
		"a gained column after a swap":       {"id,a 1,A;+b;a>t b>a t>b;id,a,b 1,A,", "make your edits again"},
		"a swap and a column that is out":    {"id,a,b,c 1,A,B,C;-c;id,a,b,c 1,A,B,D 2,E,F,G;a>t b>a t>b;id,a,b,c 1,A,B,D", "B,A,1"},
		"a rename, and then a conversion":    {"id,v 1,7;v>x;~x:string;id,v 1,9 2,8", "1,9 2,8"},
		"a rename with a conversion":         {"id,v 1,7;v>x ~x:string;id,v 1,9 2,8", "1,9 2,8"},
		"two renames, and then a conversion": {"id,name,label 1,N,7;" + chain + ";~name:string;id,name,label 1,N,7 2,M,8", "1,7,N 2,8,M"},
		"a swap, and two conversions":        {"id,a,b 1,2,3;a>t b>a t>b;~a:string ~b:string;id,a,b 1,4,5", "5,4,1"},
	} {
		t.Run(name, func(t *testing.T) {
			f, steps := newFolder(t, t.TempDir()), strings.Split(c.steps, ";")
			for i, step := range steps {
				switch {
				case step == "restore":
					f.must("restore", "places", "--force", "--asset", "a.csv")
				case !strings.HasPrefix(step, "id,"):
					f.alterColumns(i, step)
				case i == len(steps)-1 && !strings.Contains(c.want, ","):
					f.expectFailure(c.want, "add", f.write(file, lines(step)))
					return
				default:
					f.must("add", f.write(file, lines(step)), "--key", "id")
				}
			}
			f.expectCells(c.want)
		})
	}
}

func TestARefreshOrAReplacementKeepsTheNamesOfTheLastFile(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.write("places/a.csv", lines("id,v 1,7")), "--key", "id")
	f.alterColumns(1, "v>v_old +v")
	f.must("add", f.write("places/b.csv", lines("id,v 1,7 2,8")), "--replace", f.path("places/a.csv"))
	f.expectCells("1,,7 2,,8")

	f = newFolder(t, t.TempDir())
	server := httptest.NewServer(http.FileServer(http.Dir(f.path(".source"))))
	defer server.Close()
	f.write(".source/a.csv", lines("id,v 1,7"))
	f.must("follow", "places", server.URL+"/a.csv", "--key", "id")
	f.alterColumns(1, "v>v_old +v")
	f.write(".source/a.csv", lines("id,v 1,7 2,8"))
	f.must("refresh", "--force")
	f.expectCells("1,,7 2,,8")
}

func TestAReplacementThatFitsTwoNamingsIsRefusedUntilARestore(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.write("places/a.csv", lines("id,a,b 1,A,B")), "--key", "id")
	f.alterColumns(1, "a>t b>a t>b")
	add := []string{"add", f.write("places/b.csv", lines("id,b,a 1,A,B 2,C,D")), "--replace", f.path("places/a.csv")}
	f.expectFailure("--force --asset a.csv", add...)
	f.must("restore", "places", "--force", "--asset", "a.csv")
	f.must(add...)
	f.expectCells("B,A,1 D,C,2")
}

func TestARenameHintOverrulesTheOrigin(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.write("places/a.csv", lines("id,name 1,N")), "--key", "id")
	f.must("add", f.write("places/a.csv", lines("id,street,name 1,N,X")), "--rename-hint", "name:street")
	f.expectCells("1,X,N")
}

func TestAFileMayGainTheTablesSpellingOfAColumn(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.write("places/a.csv", lines("id,name 1,N")), "--key", "id")
	f.must("add", f.write("places/b.csv", lines("id,NAME 2,M")), "--new")
	f.must("add", f.write("places/b.csv", lines("id,name,NAME 2,n,M")))
	f.expectCells(",1,N M,2,n")
}

func TestTheRefusalOverEmptiedFillsNamesOnlyAForcedAdd(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.write("places/a.csv", lines("id,w 1, 2,W")), "--key", "id")
	f.write("migrations/0001_m.star", "def upgrade(ctx):\n    ctx.fill_column('places', 'w', value = 'F')\n")
	f.must("migrate")
	f.must("restore", "places", "--force", "--asset", "a.csv")
	f.expectFailure("in the table, add the file with --force", "add", f.write("places/a.csv", lines("id,w 1, 2,W 3,W")))
	f.must("add", f.path("places/a.csv"), "--force")
	f.expectCells("1, 2,W 3,W")
}

// A layoutModel gives each column a number that renames and conversions keep.
type layoutModel struct {
	*rand.Rand
	// states holds the number of each name, for every schema so far.
	states    []map[string]int
	last      int
	converted map[int]bool
}

// step changes the columns at random, and returns the migration.
func (m *layoutModel) step() (steps string) {
	next := maps.Clone(m.states[len(m.states)-1])
	used := slices.Sorted(maps.Keys(next))
	free := slices.DeleteFunc(strings.Fields("a b c d e"), func(name string) bool { return next[name] != 0 })
	m.Shuffle(len(used), func(i, j int) { used[i], used[j] = used[j], used[i] })
	m.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	rename := func(from, to string) {
		next[to], steps = next[from], steps+" "+from+">"+to
		delete(next, from)
	}
	switch kind := m.IntN(6); {
	case kind == 0 && len(free) > 0:
		rename(used[0], free[0])
	case kind == 1 && len(free) > 0:
		rename(used[0], free[0])
		rename(used[1], used[0])
	case kind == 2 && len(free) > 0:
		m.last++
		next[free[0]], steps = m.last, "+"+free[0]
	case kind == 3 && len(used) > 2:
		delete(next, used[0])
		steps = "-" + used[0]
	case kind == 4 && !m.converted[next[used[0]]]:
		m.converted[next[used[0]]], steps = true, "~"+used[0]+":string"
	case kind == 5:
		rename(used[0], "t")
		rename(used[1], used[0])
		rename("t", used[1])
	default:
		return m.step()
	}
	m.states = append(m.states, next)
	return steps
}

// fileOf returns a file whose values are the round, times 100, plus the number of their column.
func fileOf(state map[string]int, round int) string {
	header, row := "id", "1"
	for _, name := range slices.Sorted(maps.Keys(state)) {
		header, row = header+","+name, fmt.Sprintf("%s,%d", row, 100*round+state[name])
	}
	return lines(header + " " + row)
}

func TestAFileOfAnySchemaGoesIntoItsOwnFieldsOrIsRefused(t *testing.T) {
	added, refused := 0, 0
	for seed := range uint64(60) {
		m := layoutModel{rand.New(rand.NewPCG(seed, 0)), []map[string]int{{"a": 1, "b": 2, "c": 3}}, 3, map[int]bool{}}
		f, file, origin, story := newFolder(t, t.TempDir()), "places/0.csv", m.states[0], ""
		f.must("add", f.write(file, fileOf(origin, 0)), "--key", "id")
		for round := 1; round <= 4; round++ {
			for range 1 + m.IntN(2) {
				steps := m.step()
				f.alterColumns(len(m.states), steps)
				story += steps + "; "
			}
			state, now := m.states[m.IntN(len(m.states))], m.states[len(m.states)-1]
			sameNames := func(other map[string]int) bool {
				return maps.EqualFunc(state, other, func(_, _ int) bool { return true })
			}
			if sameNames(origin) { // nothing tells such files apart, so the origin comes first, and then the table
				state = origin
			} else if sameNames(now) {
				state = now
			}
			target, args := file, []string{}
			if m.IntN(2) == 0 {
				target, args = fmt.Sprintf("places/%d.csv", round), []string{"--replace", f.path(file)}
			}
			story += fmt.Sprintf("add %v %s; ", state, target)
			version, content := f.currentVersion("places"), f.read(file)
			if r := f.run(append([]string{"add", f.write(target, fileOf(state, round))}, args...)...); !r.Success {
				// A header with all of the origin's names may be the origin's with a column added.
				lacksOldName := slices.ContainsFunc(slices.Collect(maps.Keys(origin)), func(name string) bool { return state[name] == 0 })
				keepsMeaning := !slices.ContainsFunc(slices.Collect(maps.Keys(origin)), func(name string) bool { return state[name] != origin[name] })
				isPlain := maps.Equal(state, now) && (lacksOldName || keepsMeaning && !sameNames(origin))
				if refused++; !strings.Contains(r.Errors[0].Message, "restore") || f.currentVersion("places") != version || isPlain {
					t.Fatalf("seed %d: %s%v", seed, story, r.Errors)
				}
				f.write(file, content)
				story += "refused; "
				continue
			}
			isUnknown := len(args) > 0 || !maps.Equal(state, origin)
			added, file, origin = added+1, target, maps.Clone(state)
			columns, rows := f.rows("")
			for _, name := range columns {
				got := rows[0][name]
				number, isRight := now[name], name == "id"
				if slices.Contains(slices.Collect(maps.Values(state)), number) {
					isRight = got == fmt.Sprint(100*round+number)
				} else if isRight = isRight || !strings.HasPrefix(got, fmt.Sprint(round)); !isRight {
					// Unless the origin shows otherwise, a column that has taken a dropped one's name succeeds it.
					for was, dropped := range state {
						if isUnknown && got == fmt.Sprint(100*round+dropped) && !slices.Contains(slices.Collect(maps.Values(now)), dropped) &&
							slices.ContainsFunc(m.states, func(s map[string]int) bool { return number != 0 && s[was] == number }) {
							isRight, origin[was] = true, number
						}
					}
				}
				if !isRight {
					t.Fatalf("seed %d: %sthe row is %v, and the columns are %v", seed, story, rows[0], now)
				}
			}
			for name := range now {
				if !slices.Contains(columns, name) { // an add drops a column that only its file had
					now = maps.Clone(now)
					delete(now, name)
				}
			}
			if m.states = append(m.states, now); len(now) < 2 {
				break
			}
		}
	}
	if t.Logf("%d added, %d refused", added, refused); refused*3 > added {
		t.Error("too many adds were refused")
	}
}
