package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	folderTime     = "2006-01-02T150405Z"
	journalSuffix  = "-journal"
	foldersAtOnce  = 8
	markerOfParent = "-after-"
)

var (
	// ownFolder is a name that the command gives to a folder.
	ownFolder = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d{6}Z(-[0-9a-f]{16}(-journal)?)?$`)
	// ownFile is one that it gives to a backup's file. Nothing else is ever deleted.
	ownFile = regexp.MustCompile(`^(manifest\.json|[0-9a-f]{16}-(\d{6,}\.(zst|index)|keys|manifest\.json|begun|after-[0-9a-f]{16})(\.age)?)(\.\d+\.partial)?$`)
)

// Place is what a folder held when it was read: perhaps a backup of its own, and others in its folders.
type Place struct {
	store Store
	// Backups are oldest first.
	Backups []*Entry
	// Unfinished is the files of backups that are being taken, or were interrupted.
	Unfinished []*Entry
	// Unreadable is the backups whose manifests are damaged or too new.
	Unreadable []*Entry
	// Nested is the folders that are places themselves, and so are left alone.
	Nested []string
	// Copies is the folders that repeat one of the Backups, and are left alone too.
	Copies []string

	journalFolders []string
	byID           map[string]*Entry
}

// Entry is a backup in a place.
type Entry struct {
	// Manifest has only what an encrypted backup shows.
	Manifest
	// Folder is empty for the place itself.
	Folder string
	// Problem says why the backup can't be restored, as far as its chain's manifests and the sizes of their files show.
	Problem error
	// Bytes and Modified are those of its files together.
	Bytes    int64
	Modified time.Time

	files []string
}

func (e *Entry) addFile(file Listed) {
	if e.files, e.Bytes = append(e.files, file.Name), e.Bytes+file.Bytes; file.Modified.After(e.Modified) {
		e.Modified = file.Modified
	}
}

func folderOf(place Store, name string) Store {
	if name == "" {
		return place
	}
	return place.Folder(name)
}

// Location is where one of its backups is.
func (p *Place) Location(e *Entry) string { return folderOf(p.store, e.Folder).String() }

func (p *Place) isEmpty() bool {
	return len(p.Backups)+len(p.Unfinished)+len(p.Unreadable)+len(p.journalFolders) == 0
}

// ReadPlace lists the backups in a place, and reads their manifests. It needs no identity.
func ReadPlace(ctx context.Context, store Store) (*Place, error) {
	listed, err := store.List(ctx)
	if err != nil {
		return nil, err
	}
	p, folders := &Place{store: store, byID: make(map[string]*Entry)}, []string{""}
	for _, item := range listed {
		if item.IsFolder && ownFolder.MatchString(item.Name) && strings.HasSuffix(item.Name, journalSuffix) {
			p.journalFolders = append(p.journalFolders, item.Name)
		} else if item.IsFolder {
			folders = append(folders, item.Name)
		}
	}
	var mu sync.Mutex
	err = inParallel(ctx, foldersAtOnce, folders, func(ctx context.Context, name string) error {
		f, err := readFolder(ctx, folderOf(store, name))
		if errors.Is(err, fs.ErrPermission) && name != "" && !ownFolder.MatchString(name) {
			return nil // Such as a volume's lost+found.
		} else if err == nil {
			mu.Lock()
			defer mu.Unlock()
			p.addFolder(name, f)
		}
		return err
	})
	p.setCopiesAside()
	for _, entries := range [][]*Entry{p.Backups, p.Unfinished, p.Unreadable} {
		slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Or(a.Time().Compare(b.Time()), cmp.Compare(a.Folder, b.Folder)) })
	}
	for _, e := range p.Backups {
		if e.Folder != "" || e.Parent == nil {
			e.Problem = cmp.Or(e.Problem, p.problemOfChain(e))
		} else if _, err := Open(ctx, store); err != nil { // This is one folder of a place, and its chain is outside.
			e.Problem = err
		}
	}
	return p, err
}

// folder is a listing, and the manifest that it has.
type folder struct {
	listed   []Listed
	manifest *Manifest
	// unreadable is set in place of the manifest.
	unreadable error
}

// readFolder looks for a manifest that the listing lacks too, since a backup may finish while its folder is listed.
func readFolder(ctx context.Context, store Store) (f folder, err error) {
	if f.listed, err = store.List(ctx); err != nil || !slices.ContainsFunc(f.listed, func(l Listed) bool { return ownFile.MatchString(l.Name) }) {
		return f, err
	}
	switch f.manifest, err = readManifest(ctx, store); {
	case errors.Is(err, fs.ErrNotExist):
		return f, nil
	case errors.Is(err, ErrDamaged), errors.Is(err, errTooNew):
		return folder{listed: f.listed, unreadable: err}, nil
	case err == nil && !slices.ContainsFunc(f.listed, func(l Listed) bool { return l.Name == manifestName }):
		f.listed, err = store.List(ctx)
	}
	return f, err
}

func (p *Place) addFolder(name string, f folder) {
	if name != "" && slices.ContainsFunc(f.listed, func(l Listed) bool { return l.IsFolder && ownFolder.MatchString(l.Name) }) {
		p.Nested = append(p.Nested, name)
		return
	}
	finished, rest, sizes := &Entry{Folder: name}, &Entry{Folder: name, Problem: f.unreadable}, make(map[string]int64)
	for _, file := range f.listed {
		switch sizes[file.Name] = file.Bytes; {
		case file.IsFolder || !ownFile.MatchString(file.Name):
		case f.manifest != nil && (strings.HasPrefix(file.Name, manifestName) || strings.HasPrefix(file.Name, f.manifest.ID)):
			finished.addFile(file)
		default:
			rest.addFile(file)
		}
	}
	// Whoever has renamed or encrypted a manifest means to keep its files.
	isPutAway := slices.ContainsFunc(f.listed, func(l Listed) bool { return strings.HasPrefix(l.Name, manifestName) && !ownFile.MatchString(l.Name) })
	if f.unreadable != nil {
		p.Unreadable = append(p.Unreadable, rest)
	} else if len(rest.files) > 0 && !isPutAway {
		p.Unfinished = append(p.Unfinished, rest)
	}
	if f.manifest == nil {
		return
	}
	for _, file := range f.manifest.files() {
		if sizes[file.Name] != file.Bytes {
			finished.Problem = fmt.Errorf("its file %s is missing, or has another size", file.Name)
		}
	}
	finished.Manifest = f.manifest.public()
	p.Backups = append(p.Backups, finished)
}

// setCopiesAside leaves one backup for each id, which is all that chains and prunes go by.
// It prefers the folder that the command made, since a child names that, and then one that is whole.
func (p *Place) setCopiesAside() {
	rank := func(e *Entry) int {
		return slices.Index([]bool{e.Folder == "", ownFolder.MatchString(e.Folder), e.Problem == nil, true}, true)
	}
	slices.SortFunc(p.Backups, func(a, b *Entry) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Folder, b.Folder)) })
	p.Backups = slices.DeleteFunc(p.Backups, func(e *Entry) bool {
		if p.byID[e.ID] == nil {
			p.byID[e.ID] = e
			return false
		}
		p.Copies = append(p.Copies, e.Folder)
		return true
	})
}

// chain returns a backup, its parent and so on, as far as they are there.
func (p *Place) chain(id string) (chain []*Entry) {
	for e := p.byID[id]; e != nil && !slices.Contains(chain, e); e = p.byID[e.ParentID()] {
		chain = append(chain, e)
	}
	return chain
}

func (p *Place) problemOfChain(last *Entry) error {
	for _, e := range p.chain(last.ID) {
		if e.Parent == nil {
			return nil
		}
		if parent := p.byID[e.Parent.ID]; parent == nil || parent.Folder != e.Parent.Folder {
			return fmt.Errorf("it needs backup %s, which is missing", e.Parent.ID)
		} else if parent.Problem != nil {
			return fmt.Errorf("it needs backup %s, which is not whole", e.Parent.ID)
		}
	}
	return errors.New("it is its own parent")
}
