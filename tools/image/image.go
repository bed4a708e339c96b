package main

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// buildIndex makes one image for each ARCH=FOLDER.
func buildIndex(releases []string) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, argument := range releases {
		arch, folder, ok := strings.Cut(argument, "=")
		if !ok {
			return nil, fmt.Errorf("%q is not ARCH=FOLDER", argument)
		}
		files, err := readRelease(folder)
		if err != nil {
			return nil, err
		}
		image, err := buildImage(arch, append(files, file{"etc/ssl/certs/ca-certificates.crt", 0o644, certificateRoots()}))
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
	}
	return index, nil
}

func readRelease(folder string) (files []file, err error) {
	files = []file{
		{path: "usr/bin/nolinger", mode: 0o755},
		{path: "usr/share/licenses/nolinger/LICENSE", mode: 0o644},
		{path: "usr/share/licenses/nolinger/NOTICES", mode: 0o644},
	}
	for i := range files {
		if files[i].content, err = os.ReadFile(filepath.Join(folder, filepath.Base(files[i].path))); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func buildImage(arch string, files []file) (v1.Image, error) {
	content, err := pack(files)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: v1.Time{Time: epoch}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/usr/bin/nolinger"}, Env: []string{"PATH=/usr/bin"}, User: "65532:65532"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(base, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: epoch}}})
}

// certificateRoots returns Mozilla's roots as go.mod pins them. The build
// machine's own would differ between machines, and may include private ones.
func certificateRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		// PEM cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
