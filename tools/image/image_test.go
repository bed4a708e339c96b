package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// testIndex has files that hold the name of their architecture.
func testIndex(t *testing.T) v1.ImageIndex {
	var releases []string
	for _, arch := range []string{"amd64", "arm64"} {
		folder := t.TempDir()
		for _, name := range []string{"nolinger", "LICENSE", "NOTICES"} {
			if err := os.WriteFile(filepath.Join(folder, name), []byte(arch), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		releases = append(releases, arch+"="+folder)
	}
	return must(buildIndex(releases))
}

func unpack(t *testing.T, archive io.Reader) map[string]file {
	files, reader := map[string]file{}, tar.NewReader(archive)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		} else if err != nil {
			t.Fatal(err)
		}
		files["/"+header.Name] = file{header.Name, header.Mode, must(io.ReadAll(reader))}
	}
}

func TestEachPlatformGetsItsBinaryAndRoots(t *testing.T) {
	index := testIndex(t)
	manifests := must(index.IndexManifest()).Manifests
	if len(manifests) != 2 {
		t.Fatalf("got %d images, want 2", len(manifests))
	}
	for _, manifest := range manifests {
		arch, image := manifest.Platform.Architecture, must(index.Image(manifest.Digest))
		config, files := must(image.ConfigFile()), unpack(t, mutate.Extract(image))
		if binary := files[config.Config.Entrypoint[0]]; string(binary.content) != arch || binary.mode != 0o755 || config.Architecture != arch {
			t.Errorf("%s: the image is for %s, and its entry point has %q with mode %o", arch, config.Architecture, binary.content, binary.mode)
		}
		if string(files["/usr/share/licenses/nolinger/NOTICES"].content) != arch {
			t.Errorf("%s: no licences of the libraries", arch)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(files["/etc/ssl/certs/ca-certificates.crt"].content) {
			t.Errorf("%s: no roots", arch)
		}
	}
}

func TestArchiveIsNamedAndReproducible(t *testing.T) {
	const name = "localhost/nolinger:dev"
	archive := must(ociArchive(name, testIndex(t)))
	if !bytes.Equal(archive, must(ociArchive(name, testIndex(t)))) {
		t.Error("two builds differ")
	}
	index := must(v1.ParseIndexManifest(bytes.NewReader(unpack(t, bytes.NewReader(archive))["/index.json"].content)))
	if got := index.Manifests[0].Annotations["io.containerd.image.name"]; got != name {
		t.Errorf("containerd would call it %q", got)
	}
}
