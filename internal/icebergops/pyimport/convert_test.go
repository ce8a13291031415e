package pyimport

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

var update = flag.Bool("update", false, "rewrite the .star files in testdata")

var testOptions = Options{
	Name:     "m.py",
	Contract: func(string) (string, error) { return "", fs.ErrNotExist },
	Compile: func(source []byte) error {
		_, err := dialect.Parse("m.star", source, 0)
		return err
	},
}

func samples(t testing.TB) map[string][]byte {
	paths, _ := filepath.Glob("testdata/*.py")
	sources := map[string][]byte{}
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		sources[path] = source
	}
	return sources
}

func TestSamples(t *testing.T) {
	for path, source := range samples(t) {
		golden := strings.TrimSuffix(path, ".py") + ".star"
		windows := "\ufeff" + strings.ReplaceAll(string(source), "\n", "\r\n")
		for _, source := range []string{string(source), windows} {
			result, err := Convert([]byte(source), Options{Name: filepath.Base(path), Compile: testOptions.Compile})
			if err != nil {
				t.Fatal(err)
			}
			if *update {
				if err := os.WriteFile(golden, result.Source, 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, _ := os.ReadFile(golden); string(result.Source) != string(want) {
				t.Errorf("%s became\n%s", path, result.Source)
			}
		}
	}
}

// migration puts code on line 7, as the body of upgrade.
func migration(top, body string) []byte {
	return []byte("import pyarrow as pa\nfrom pyiceberg.partitioning import *\nfrom iceberg_ops import BaseMigration, SchemaContract\n" + top +
		"\nclass Migration(BaseMigration):\n\tdef upgrade(self, ctx):\n\t\t" + strings.ReplaceAll(body, "\n", "\n\t\t") + "\n")
}

var dialect = &syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true, Recursion: true}

// run converts a migration and calls its upgrade.
func run(source []byte) (starlark.Value, []Problem, error) {
	result, err := Convert(source, testOptions)
	if err != nil {
		return nil, nil, err
	}
	thread := new(starlark.Thread)
	globals, err := starlark.ExecFileOptions(dialect, thread, "m.star", result.Source, nil)
	if err != nil {
		return nil, result.Problems, err
	}
	value, err := starlark.Call(thread, globals["upgrade"], starlark.Tuple{starlark.None}, nil)
	return value, result.Problems, err
}

func TestPlainPythonKeepsItsMeaning(t *testing.T) {
	for body, want := range map[string]string{
		`return r'\n' "\101\q" '''a'b'''`:                                                                                 `"\\nA\\qa'b"`,
		"a = 1_000; a += 0x10\nreturn -2**2, a % 7, a // 3":                                                               `(-4, 1, 338)`,
		"return not 1 == 2 and 3 not in [4], 1 if 0 else 2.5":                                                             `(True, 2.5)`,
		"return {k: v for k, v in [('a', 1), ('b', 0)] if v}":                                                             `{"a": 1}`,
		"return sorted({2, 1}), any(n > 1 for n in range(3))":                                                             `([1, 2], True)`,
		"l = []\nfor load in 'a,b'.split(','):\n l.append(load)\nreturn l[::-1]":                                          `["b", "a"]`,
		"n = 0\nwhile n < 3: n = n + 1\nif n == 1:\n return 1\n# why\nelif n is None:\n ...\nelse:\n return f'{n}%' '{}'": `"3%{}"`,
		"return max(*[1, -2], key=abs)":                                                                                   "-2",
		"p = 9\nreturn pa.decimal128(p), pa.binary(4), pa.timestamp('us')":                                                `("decimal(9,0)", "fixed[4]", "timestamp")`,
	} {
		if got, problems, err := run(migration("", body)); err != nil || problems != nil || got.String() != want {
			t.Errorf("%s\ngives %v, %v, %v; want %s", body, got, problems, err, want)
		}
	}
}

func TestWhatCannotBeConvertedFailsWithItsLine(t *testing.T) {
	for _, test := range []struct{ top, body, want string }{
		{"", "with open('x') as f:\n pass", "m.py:7: Firn could not convert a with statement"},
		{"", "x = lambda: 1", "m.py:7: Firn could not convert lambda"},
		{"", "x = 1 < 2 < 3", `m.py:7: Firn could not convert the syntax at "<"`},
		{"", "x = f'{1:>3}'", "m.py:7"},
		{"", "self.n = 1", "an assignment to an attribute"},
		{"", "ctx.catalog.rename_table('a', 'b')", "the attribute .rename_table"},
		{"", "pa.table({})", "pyarrow.table"},
		{"", "SchemaContract.from_yaml('gone.yaml')", "a contract that cannot be read"},
		{"", "assert ctx, 'no ctx'", "no ctx"},
		{"", "s = PartitionSpec()\nif ctx:\n s = PartitionSpec(PartitionField(1))\nctx.create_table_if_not_exists('t', [], partition_spec=s)", "m.py:10"},
		{"", "ctx.create_table_if_not_exists('t', [], partition_spec=PartitionSpec(PartitionField(1, 1000, 'day', 'd')))", "field id 1"},
		{"import os; T = os.environ['T']", "print(T)", "m.py:7: Firn could not convert a use of T, because line 4 was not converted"},
		{"import os; T = 'a'; T = os.environ['T']", "pass", "m.py:4"},
		{"import shutil; shutil.rmtree('x')", "pass", "m.py:4: Firn could not convert shutil.rmtree"},
		{"", "try = 1", "m.py:1: Firn could not convert this file"},
		{"", "x = 'open", "m.py:7: Firn could not convert a string that is never closed"},
		{"", "x = " + strings.Repeat("(", 1e5) + strings.Repeat(")", 1e5), "nested more than"},
	} {
		_, problems, err := run(migration(test.top, test.body))
		if !strings.Contains(fmt.Sprint(err), test.want) || problems == nil && test.want != "no ctx" {
			t.Errorf("%.80s\nfails with %.300v, problems %v; want %q", test.top+test.body, err, problems, test.want)
		}
	}
}

func TestFileWithoutAMigration(t *testing.T) {
	if _, err := Convert([]byte("X = 1\n"), testOptions); !errors.Is(err, ErrNoMigration) {
		t.Errorf("error = %v", err)
	}
	if result, err := Convert([]byte("from shared import Migration\n"), testOptions); err != nil || len(result.Problems) != 1 {
		t.Errorf("an imported class gives %v, %v", result, err)
	}
}

func FuzzConvert(f *testing.F) {
	for _, source := range samples(f) {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source []byte) {
		if result, err := Convert(source, testOptions); err == nil {
			if err := testOptions.Compile(result.Source); err != nil {
				t.Errorf("%v in\n%s", err, result.Source)
			}
		}
	})
}
