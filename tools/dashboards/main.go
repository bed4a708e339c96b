// Command dashboards writes nolinger's Grafana dashboards as JSON into a directory.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: dashboards DIRECTORY")
		os.Exit(2)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "dashboards:", err)
		os.Exit(1)
	}
}

func write(dir string) error {
	for _, b := range []board{fleet(), node(), probes()} {
		model, err := b.build()
		if err != nil {
			return fmt.Errorf("build %s: %w", b.title, err)
		}
		text, err := json.MarshalIndent(model, "", "  ")
		if err != nil {
			return fmt.Errorf("encode %s: %w", b.title, err)
		}
		if err := os.WriteFile(filepath.Join(dir, b.uid+".json"), append(text, '\n'), 0o644); err != nil {
			return err
		}
	}
	return nil
}
