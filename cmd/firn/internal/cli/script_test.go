package cli

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/firn/firn/internal/testkit/geotest"
)

// noCloud keeps the AWS SDK off the network, and away from the user's credentials.
var noCloud = []string{
	"AWS_EC2_METADATA_DISABLED=true", "AWS_ENDPOINT_URL=http://127.0.0.1:1", "AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing",
}

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"firn": func() { os.Exit(Main()) }})
}

// TestScripts runs the scenarios in testdata. Beside testscript's own commands they have:
//
//	points [-rows N] [-first ID] [-columns a:int32,b:string] [-edit N] [-epsg CODE] [-plain] FILE
//	geopackage FILE LAYER=NAME,NAME...
//	exits CODE firn ARGS...
//	json FILE|stdout PATH VALUE
//	serve FOLDER
//	files FOLDER COUNT
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("GOGC", "off") // each run is short, and most of it is start-up
			env.Vars = append(env.Vars, noCloud...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"points":     scriptPoints,
			"geopackage": scriptGeoPackage,
			"exits":      scriptExits,
			"json":       scriptJSON,
			"serve":      scriptServe,
			"files":      scriptFiles,
			"zip":        scriptZip,
		},
	})
}

// scriptPoints writes a GeoParquet file, as [geotest.Points] describes.
func scriptPoints(ts *testscript.TestScript, _ bool, args []string) {
	var p geotest.Points
	flags := flag.NewFlagSet("points", flag.ContinueOnError)
	flags.IntVar(&p.Rows, "rows", 3, "")
	flags.IntVar(&p.FirstID, "first", 1, "")
	flags.IntVar(&p.Edit, "edit", 0, "")
	flags.IntVar(&p.EPSG, "epsg", 0, "")
	flags.BoolVar(&p.NoGeometry, "plain", false, "")
	flags.Func("columns", "", func(list string) error { p.Columns = strings.Split(list, ","); return nil })
	ts.Check(flags.Parse(args))
	if flags.NArg() != 1 {
		ts.Fatalf("usage: points [flags] FILE")
	}
	ts.Check(p.Write(ts.MkAbs(flags.Arg(0))))
}

// scriptGeoPackage writes a GeoPackage with a point for each name in each layer.
func scriptGeoPackage(ts *testscript.TestScript, _ bool, args []string) {
	layers := map[string][]string{}
	for _, arg := range args[1:] {
		layer, names, _ := strings.Cut(arg, "=")
		layers[layer] = strings.Split(names, ",")
	}
	ts.Check(geotest.WriteGeoPackage(context.Background(), ts.MkAbs(args[0]), layers))
}

// scriptServe serves a folder over TLS at $URL, and has programs trust it.
func scriptServe(ts *testscript.TestScript, _ bool, args []string) {
	server, certificate := httptest.NewTLSServer(http.FileServer(http.Dir(ts.MkAbs(args[0])))), ts.MkAbs("server.pem")
	ts.Defer(server.Close)
	ts.Check(os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o666))
	ts.Setenv("URL", server.URL)
	ts.Setenv("SSL_CERT_FILE", certificate)
}

// scriptExits runs a program and checks its exit code.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// scriptJSON compares the value at a path, such as data.versions.0.version, with compact JSON or a
// bare string. The step "length" counts, | stands for a dot inside a key, and what is absent is null.
func scriptJSON(ts *testscript.TestScript, neg bool, args []string) {
	if len(args) != 3 {
		ts.Fatalf("usage: json FILE PATH VALUE")
	}
	var value any
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile(args[0])))
	decoder.UseNumber()
	ts.Check(decoder.Decode(&value))
	for step := range strings.SplitSeq(args[1], ".") {
		object, _ := value.(map[string]any)
		list, _ := value.([]any)
		index, err := strconv.Atoi(step)
		switch {
		case step == "length":
			value = len(object) + len(list)
		case err == nil && index < len(list):
			value = list[index]
		default:
			value = object[strings.ReplaceAll(step, "|", ".")]
		}
	}
	got, ok := value.(string)
	if !ok {
		text, err := json.Marshal(value)
		ts.Check(err)
		got = string(text)
	}
	if (got == args[2]) == neg {
		ts.Fatalf("%s is %s", args[1], got)
	}
}

// scriptFiles checks how many files a folder holds.
func scriptFiles(ts *testscript.TestScript, _ bool, args []string) {
	entries, err := os.ReadDir(ts.MkAbs(args[0]))
	if ts.Check(err); strconv.Itoa(len(entries)) != args[1] {
		ts.Fatalf("%s holds %d files, not %s", args[0], len(entries), args[1])
	}
}

// scriptZip writes an archive. Each further argument is a member's name, "=" and the file with its content.
func scriptZip(ts *testscript.TestScript, _ bool, args []string) {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, arg := range args[1:] {
		name, file, _ := strings.Cut(arg, "=")
		member, err := archive.Create(name)
		ts.Check(err)
		_, err = member.Write([]byte(ts.ReadFile(file)))
		ts.Check(err)
	}
	ts.Check(archive.Close())
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data.Bytes(), 0o666))
}
