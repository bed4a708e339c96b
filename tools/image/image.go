package main

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// buildIndex makes one image for each ARCH=BINARY.
func buildIndex(binaries []string, license []byte) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, argument := range binaries {
		arch, path, ok := strings.Cut(argument, "=")
		if !ok {
			return nil, fmt.Errorf("%q is not ARCH=BINARY", argument)
		}
		binary, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		image, err := buildImage(arch, []file{
			{"etc/ssl/certs/ca-certificates.crt", 0o644, certificateRoots()},
			{"usr/bin/nolinger", 0o755, binary},
			{"usr/share/licenses/nolinger/LICENSE", 0o644, license},
		})
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
	}
	return index, nil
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
