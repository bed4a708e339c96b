// Command image packs nolinger's binaries into a reproducible OCI archive.
//
//	image -name NAME -output FILE ARCH=BINARY...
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
	license := flag.String("license", "../../LICENSE", "the licence to include")
	flag.Parse()
	if err := run(*name, *output, *license, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(name, output, licensePath string, binaries []string) error {
	if name == "" || output == "" || len(binaries) == 0 {
		return errors.New("usage: image -name NAME -output FILE ARCH=BINARY [ARCH=BINARY]")
	}
	license, err := os.ReadFile(licensePath)
	if err != nil {
		return err
	}
	index, err := buildIndex(binaries, license)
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
