package compile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ireerun/ireerun/compile/internal/cache"
	"github.com/ireerun/ireerun/compile/internal/frontend"
	"github.com/ireerun/ireerun/compile/internal/recipe"
	"github.com/ireerun/ireerun/compile/internal/tool"
	"github.com/ireerun/ireerun/compile/internal/toolchain"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	defaultCacheLimit = 10 << 30
	defaultTimeout    = 20 * time.Minute
	// outputVersion changes whenever this package would write other files for the same tools and flags.
	outputVersion = "1"
)

// job is one call of [Open]: it finds the model's result in the cache, or has a build put it there.
type job struct {
	Options
	// name is the model as the caller gave it, and model its absolute path.
	name, model string
	kind        *frontend.Kind
	target      recipe.Target
	recipes     []recipe.Recipe

	cache  cache.Cache
	tools  *toolchain.Toolchain
	limits tool.Limits
	// request is a key for all that decides the result, apart from the files that the model refers to.
	request string
}

func newJob(ctx context.Context, model string, options Options) (*job, error) {
	j := &job{Options: options, name: model, kind: frontend.KindOf(model)}
	if err := j.check(); err != nil {
		return nil, err
	}
	j.limits = tool.Limits{Time: cmp.Or(j.Timeout, defaultTimeout), Memory: cmp.Or(j.MemoryLimit, tool.DefaultMemory())}
	var err error
	j.model, err = absolute(model)
	if err != nil {
		return nil, err
	}
	j.target, err = j.chooseTarget(ctx)
	if err != nil {
		return nil, err
	}
	if !j.target.IsCPU && recipe.ChoosesCPU(j.Flags) {
		return nil, invalid("the target is %s, but the compiler's flags choose a CPU; leave one out", j.target.Name)
	}
	j.recipes = slices.DeleteFunc(j.allRecipes(), func(r recipe.Recipe) bool {
		if j.Recipe != "" {
			return r.Name != j.Recipe
		}
		return r.OnRequest
	})
	if len(j.recipes) == 0 {
		return nil, invalid("there is no recipe %q for %s; %s", j.Recipe, j.target.Name, spell.Hint(j.Recipe, namesOf(j.allRecipes())))
	}
	return j, nil
}

func (j *job) check() error {
	switch {
	case j.kind == nil:
		return invalid("%s is not a model that can be compiled; its name must end in .onnx, .pt2, .mlir or .mlirbc", j.name)
	case j.kind == frontend.MLIR && len(j.Shapes) > 0:
		return invalid("shapes can be fixed for .onnx and .pt2 files only; in %s, write them into the function's type", j.name)
	case j.CacheLimit < 0 || j.Timeout < 0 || j.MemoryLimit < 0:
		return invalid("CacheLimit, Timeout and MemoryLimit cannot be negative; leave them 0 for the defaults")
	case j.MemoryLimit > 0 && !tool.LimitsMemory:
		return status.Errorf(status.Unimplemented, "this system cannot limit the compiler's memory; remove the setting compile.memory_limit")
	}
	for _, flag := range j.Flags {
		if !strings.HasPrefix(flag, "-") || recipe.Name(flag) == "" {
			return invalid("%q is not a flag for the compiler; write each as --name or --name=value", flag)
		}
		if recipe.Name(flag) == "opset-version" {
			return invalid("%s is not needed, since the model's opset is upgraded anyway", flag)
		}
		if slices.Contains([]string{"o", exportFlag, "compile-to", "compile-mode", "output-format"}, recipe.Name(flag)) {
			return invalid("%s cannot be passed on, since ireerun needs a module and places its files itself; use iree-compile", flag)
		}
	}
	return nil
}

func (j *job) chooseTarget(ctx context.Context) (recipe.Target, error) {
	if recipe.ChoosesDevice(j.Flags) {
		if j.Target != "" {
			return recipe.Target{}, invalid("the target is %s, but the compiler's flags choose a device too; leave one out", j.Target)
		}
		return recipe.Target{Name: "the device of the flags"}, nil
	}
	if j.Target != "" || j.Device == nil {
		return recipe.ParseTarget(j.Target)
	}
	if err := j.Device.Start(ctx); err != nil {
		return recipe.Target{}, err
	}
	info := j.Device.Status().Info
	name := recipe.TargetOf(info)
	if name == "" {
		return recipe.Target{}, status.Errorf(status.Unimplemented,
			"no target is known for the device %s, which runs %q; give the compiler's own flags, with --iree-hal-target-device",
			j.Device.Name(), info.Formats)
	}
	return recipe.ParseTarget(name)
}

func (j *job) allRecipes() []recipe.Recipe { return recipe.For(j.target, j.kind.Forms) }

func namesOf(recipes []recipe.Recipe) []string {
	var names []string
	for _, r := range recipes {
		names = append(names, r.Name)
	}
	return names
}

func (j *job) run(ctx context.Context) (*Compiled, error) {
	if j.NoCache {
		return j.runAlone(ctx)
	}
	j.cache = cache.Cache{Dir: j.CacheDir, Limit: cmp.Or(j.CacheLimit, defaultCacheLimit)}
	var err error
	if j.CacheDir == "" {
		j.cache.Dir, err = defaultCacheDir()
	} else {
		j.cache.Dir, err = absolute(j.CacheDir)
	}
	if err != nil {
		return nil, cacheError(err)
	}
	entry, built, err := j.obtain(ctx)
	if err != nil {
		return nil, err
	}
	if !built {
		return &Compiled{entry: entry}, nil
	}
	if entry.Bytes > j.cache.Limit {
		j.progress(fmt.Sprintf("the result takes %s, more than compile.cache_limit, so it will not be kept",
			humanize.IBytes(uint64(entry.Bytes))))
	}
	j.cache.Trim()
	return &Compiled{entry: entry, release: j.cache.Trim}, nil
}

// runAlone uses a cache that nobody else sees, and that goes with its result.
func (j *job) runAlone(ctx context.Context) (*Compiled, error) {
	dir, err := newScratch()
	if err != nil {
		return nil, err
	}
	j.cache = cache.Cache{Dir: dir}
	remove := func() { removeScratch(dir) }
	entry, _, err := j.obtain(ctx)
	if err != nil {
		remove()
		return nil, err
	}
	return &Compiled{entry: entry, release: remove}, nil
}

func (j *job) obtain(ctx context.Context) (entry *cache.Entry, built bool, err error) {
	identity := cache.Identity(j.model)
	if err := j.describeRequest(ctx); err != nil {
		return nil, false, err
	}
	if entry := j.lookUp(ctx); entry != nil {
		return entry, false, nil
	}
	work, err := j.cache.Begin(ctx, j.request, func() { j.progress("waiting for another compilation") })
	if err != nil {
		return nil, false, cacheError(err)
	}
	defer work.Close()
	if entry := j.lookUp(ctx); entry != nil {
		return entry, false, nil
	}

	result, err := (&build{job: j, dir: work.Dir, target: j.target}).run(ctx)
	if err != nil {
		return nil, false, err
	}
	files := slices.Sorted(maps.Keys(result.files))
	key, err := j.key(ctx, files)
	if err != nil {
		return nil, false, err
	}
	if cache.Identity(j.model) != identity || j.anyChanged(result.files) {
		return nil, false, status.Errorf(status.Aborted, "its files changed meanwhile; try again when they are whole")
	}
	j.cache.Remember(j.request, files)
	if result.metLimit {
		key = j.limitedKey(key)
	}
	entry, err = work.Commit(result.folder, key, result.recipe)
	if err != nil {
		return nil, false, cacheError(err)
	}
	return entry, true, nil
}

// describeRequest finds the tools, and sets j.request.
func (j *job) describeRequest(ctx context.Context) error {
	if _, err := os.Stat(j.model); errors.Is(err, fs.ErrNotExist) {
		return status.Errorf(status.NotFound, "there is no such file")
	}
	var err error
	j.tools, err = toolchain.Find(ctx, j.cache, j.kind.Modules)
	if err != nil {
		return err
	}
	digest, err := j.cache.Digest(ctx, j.model)
	if err != nil {
		return err
	}
	parts := []string{outputVersion, digest, j.tools.Version, j.tools.ModuleVersions, fmt.Sprintf("%q", j.Shapes)}
	if j.kind != frontend.MLIR {
		parts = append(parts, frontend.Version())
	}
	for _, r := range j.recipes {
		parts = append(parts, r.Name, r.Form)
		parts = append(parts, recipe.Command(j.target, r, j.Flags)...)
	}
	if slices.ContainsFunc(parts, func(flag string) bool { return strings.HasSuffix(flag, "="+recipe.Host) }) {
		parts = append(parts, recipe.Processor())
	}
	for _, flag := range j.Flags { // One may name a file, such as a tuning spec. Any other value has no digest.
		digest, _ := j.cache.Digest(ctx, flag[strings.LastIndexByte(flag, '=')+1:])
		parts = append(parts, digest)
	}
	j.request = cache.Key(parts...)
	return nil
}

// lookUp needs the list of files that the model refers to, which its first import leaves in the cache.
func (j *job) lookUp(ctx context.Context) *cache.Entry {
	var files []string
	j.cache.Recall(j.request, &files) // Without the list, the key is one that only a model with no such files has.
	key, err := j.key(ctx, files)
	if err != nil {
		return nil // The importer says what is wrong with the file.
	}
	if entry := j.cache.Open(key); entry != nil {
		return entry
	}
	return j.cache.Open(j.limitedKey(key))
}

// limitedKey is for a result that fell back because of a limit, so that other limits try again.
func (j *job) limitedKey(key string) string { return cache.Key(key, fmt.Sprint(j.limits)) }

func (j *job) key(ctx context.Context, files []string) (string, error) {
	parts := []string{j.request}
	for _, file := range files {
		digest, err := j.cache.Digest(ctx, j.beside(file))
		if err != nil {
			return "", err
		}
		parts = append(parts, digest)
	}
	return cache.Key(parts...), nil
}

func (j *job) beside(file string) string { return filepath.Join(filepath.Dir(j.model), file) }

func (j *job) anyChanged(files map[string]int64) bool {
	for file, whenRead := range files {
		if info, err := os.Stat(j.beside(file)); err != nil || info.ModTime().UnixNano() != whenRead {
			return true
		}
	}
	return false
}

func (j *job) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("%w\n  while compiling %s", status.FromContext(ctx), j.name)
	}
	if status.Of(err) == status.Unknown && errors.Is(err, fs.ErrPermission) {
		err = status.Errorf(status.PermissionDenied, "%w", err)
	}
	return fmt.Errorf("cannot compile %s: %w", j.name, err)
}

// absolute goes up from a linked folder as the system does, where filepath.Abs would lead elsewhere.
// It keeps the last name, since a model's external data lies beside a link to it.
func absolute(path string) (string, error) {
	if runtime.GOOS == "windows" { // It goes up by the name alone, and has paths that are relative to a drive.
		return filepath.Abs(path)
	}
	if !filepath.IsAbs(path) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = here + string(filepath.Separator) + path
	}
	dir, name := filepath.Split(path)
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return filepath.Join(dir, name), nil
}

func cacheError(err error) error {
	return status.Errorf(status.FailedPrecondition,
		"the cache cannot be used: %w\n  name another folder with the setting compile.cache_dir", err)
}

func invalid(format string, args ...any) error {
	return status.Errorf(status.InvalidArgument, format, args...)
}
