package main

import (
	"os"
	"os/exec"
	"path/filepath"
)

// screenshot saves a picture of a local page, with Chromium kept off the network.
func screenshot(page, picture string) {
	picture, err := filepath.Abs(picture)
	check(err)
	profile, err := os.MkdirTemp("", "firn-chromium-")
	check(err)
	defer os.RemoveAll(profile)
	args := []string{
		"--headless", "--user-data-dir=" + profile, "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--hide-scrollbars", "--log-level=3", "--virtual-time-budget=3000", "--window-size=1360,500", "--screenshot=" + picture,
	}
	if os.Geteuid() == 0 { // Chromium's sandbox does not run as root
		args = append(args, "--no-sandbox")
	}
	run(exec.Command("chromium", append(args, "file://"+filepath.ToSlash(page))...))
}
