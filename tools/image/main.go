// Command image packs nolinger's unpacked release archives into a reproducible OCI archive.
//
//	image -name NAME -output FILE ARCH=FOLDER...
//
// It is a module of its own, so that nolinger's importers do not inherit its dependencies.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
)

func main() {
	name := flag.String("name", "", "the image's name and tag")
	output := flag.String("output", "", "the archive to write")
	flag.Parse()
	if err := run(*name, *output, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(name, output string, releases []string) error {
	if name == "" || output == "" || len(releases) == 0 {
		return errors.New("usage: image -name NAME -output FILE ARCH=FOLDER [ARCH=FOLDER]")
	}
	index, err := buildIndex(releases)
	if err != nil {
		return err
	}
	archive, err := ociArchive(name, index)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := os.WriteFile(output, archive, 0o644); err != nil {
		return err
	}
	fmt.Printf("%s: %s@%s, %.1f MiB\n", output, name, digest, float64(len(archive))/(1<<20))
	return nil
}
