package ogr

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/firn/firn/internal/format/source"
)

// ErrNotInstalled means that GDAL's programs are not on the PATH.
var ErrNotInstalled = errors.New("Firn reads this format with GDAL's ogr2ogr and ogrinfo, which are not on the PATH; " + //nolint:staticcheck // It starts with a name.
	"install them (apt install gdal-bin, brew install gdal, or conda install -c conda-forge gdal), " + source.OrKeepAsBytes)

// confinement is the configuration that keeps a data file from leading GDAL to other files or to the network.
var confinement = []string{
	// No transfer can start through a proxy of a kind that curl does not know.
	"GDAL_HTTP_PROXY=none://firn", "GDAL_HTTPS_PROXY=none://firn", "CPL_VSIL_CURL_ALLOWED_FILENAME=none", "PROJ_NETWORK=OFF",
	"GML_SKIP_RESOLVE_ELEMS=ALL", "GML_DOWNLOAD_WFS_SCHEMA=NO", "GML_DOWNLOAD_SCHEMA=NO", "GML_USE_SCHEMA_IMPORT=NO",
	"LIBKML_RESOLVE_STYLE=NO", "LIBKML_EXTERNAL_STYLE=NO",
	"GDAL_PAM_ENABLED=NO", "GDAL_CONFIG_FILE=" + os.DevNull,
}

// conversion holds the settings for the rows. Without a schema, GDAL would read the code 00501 in GML as the number 501.
var conversion = []string{"GML_FIELDTYPES=ALWAYS_STRING", "OGR_SQLITE_SYNCHRONOUS=OFF"}

// inherited names all that GDAL gets of the user's environment: what it takes to find its own files.
// So it sees no credentials, and no setting that would change what it reads.
var inherited = []string{
	"PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "SYSTEMROOT", "TMPDIR", "TEMP", "TMP",
	"GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_DATA", "PROJ_LIB",
}

// installedDrivers lists the names of GDAL's vector drivers.
var installedDrivers = sync.OnceValues(func() (names []string, err error) {
	listing, _, err := run(context.Background(), nil, "ogrinfo", "--formats")
	for line := range strings.Lines(listing) {
		if name, _, ok := strings.Cut(strings.TrimSpace(line), " -"); ok {
			names = append(names, name)
		}
	}
	return names, err
})

// runWith runs a program with only these drivers. Otherwise a file could be of any format, whatever
// its name, and some formats are nothing but references to other files and to servers.
func runWith(ctx context.Context, drivers []string, program string, args ...string) (output string, warnings []string, err error) {
	return runWithSettings(ctx, drivers, nil, program, args...)
}

func runWithSettings(ctx context.Context, drivers, settings []string, program string, args ...string) (output string, warnings []string, err error) {
	if _, err := exec.LookPath(program); err != nil {
		return "", nil, ErrNotInstalled
	}
	installed, err := installedDrivers()
	if err != nil {
		return "", nil, err
	}
	skipped := slices.DeleteFunc(slices.Clone(installed), func(name string) bool { return slices.Contains(drivers, name) })
	return run(ctx, append(settings, "GDAL_SKIP="+strings.Join(skipped, ",")), program, args...)
}

// run fails if the program reports any error, since GDAL may go on after one and leave rows out.
func run(ctx context.Context, settings []string, program string, args ...string) (output string, warnings []string, err error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = slices.Concat(confinement, conversion, settings)
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err = cmd.Run()
	if errors.Is(err, exec.ErrNotFound) {
		return "", nil, ErrNotInstalled
	}
	var problem string
	for line := range strings.Lines(stderr.String()) {
		level, message, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if strings.HasPrefix(level, "ERROR") && problem == "" {
			problem = message
		} else if strings.HasPrefix(level, "Warning") {
			warnings = append(warnings, message)
		}
	}
	switch {
	case ctx.Err() != nil:
		return "", nil, ctx.Err()
	case err != nil && problem == "" && strings.Contains(stdout.String()+stderr.String(), "Unable to open"):
		problem = "it is not of the format that its name says"
	case err != nil:
		problem = cmp.Or(problem, program+": "+err.Error())
	}
	if problem != "" {
		return "", nil, fmt.Errorf("GDAL cannot read it (%s); export it again, %s", problem, source.OrKeepAsBytes)
	}
	return stdout.String(), warnings, nil
}
