"""Work out which layout the user's files are in, and hand them to its reader."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from fedflock.data import ck_plus, fer
from fedflock.data.catalogue import Catalogue, Skipped
from fedflock.data.feature_tables import TableColumns, open_feature_table, read_feature_table
from fedflock.data.folders import NoLabels, read_class_folders
from fedflock.data.listing import (
    Listing,
    extension,
    is_hidden,
    is_image_name,
    list_folder,
    require_existing,
)
from fedflock.data.manifest import open_manifest, read_manifest
from fedflock.data.names import fold, is_common_label
from fedflock.data.published import CK_PLUS, folders_of_distinct_sets, read_published, recognise
from fedflock.data.recordings import find_recordings
from fedflock.data.scene_options import SceneOptions
from fedflock.data.scenes.hints import refuse_missed_annotations
from fedflock.data.scenes.reader import read_scenes, read_scenes_from
from fedflock.data.scenes.tree import names_a_kind, part_on
from fedflock.data.stages import open_stages, read_moments, read_stages
from fedflock.data.tables import TABLE_EXTENSIONS, MissingColumns, Table
from fedflock.data.template import gives_labels, read_template
from fedflock.data.tidy import tidy
from fedflock.errors import FedflockError

_ROWS_GLANCED_AT = 100


def read(
    path: str | Path,
    *,
    layout: str | None = None,
    label_map: Mapping[str, str] | None = None,
    columns: TableColumns | None = None,
    paired: bool = False,
    scenes: SceneOptions | None = None,
) -> Catalogue:
    """List the labelled samples in a folder or a CSV file, without loading images or signals.

    `layout` is a template such as `{site}/{label}/{subject}_*.jpg`; without one the layout is
    recognised. `label_map` renames labels, and drops those that it maps to "". Naming `columns`
    makes it a feature table. With `paired`, a manifest is read with its recordings. `scenes`
    settles what boxes or masks leave open.
    """
    scenes = scenes or SceneOptions()
    require_existing(path := Path(path))
    path = path.resolve() if ".." in path.parts else path.absolute()
    if columns and columns.are_named:
        catalogue = read_feature_table(
            open_feature_table(_lone_table(path), columns), columns.features
        )
    elif path.is_dir() and layout is None and (stages := _stages_in(path)):
        catalogue = read_stages(stages)
    elif paired and any(map(_is_manifest, _tables_in(path) if path.is_dir() else [path])):
        catalogue = read_moments(_lone_table(path))
    elif path.is_dir():
        listing = list_folder(path)
        annotated = (
            None if layout and gives_labels(layout) else read_scenes(listing, layout, scenes)
        )
        catalogue = annotated or _read_folder(listing, layout)
    elif path.is_file() and (annotated := read_scenes_from(path, layout, scenes)):
        catalogue = annotated
    elif layout is not None:
        raise FedflockError(f"A layout describes a folder and {path} is a file: give the folder.")
    else:
        catalogue = _read_file(path)
    return tidy(catalogue, label_map or {})


def _read_file(path: Path) -> Catalogue:
    if not path.is_file() or extension(path.name) not in (*TABLE_EXTENSIONS, "txt"):
        raise FedflockError(
            f"{path} is neither a folder nor a CSV file: give a folder of labelled images "
            "(unpack an archive first), a CSV of path,label, or a COCO JSON file near its images."
        )
    if path.name == fer.VOTES_FILE:
        return fer.read_fer_plus(path)
    try:
        faces = fer.open_faces(path)
    except MissingColumns:
        if path.name == fer.FACES_FILE:
            raise
        return _read_table(path)
    return fer.read_fer2013(faces)


def _read_table(path: Path) -> Catalogue:
    try:
        return read_manifest(open_manifest(path))
    except MissingColumns as rejection:
        with suppress(MissingColumns):
            return read_stages(open_stages(path))
        with suppress(MissingColumns):
            table = open_feature_table(path, TableColumns())
            rows = list(islice(table.rows(), _ROWS_GLANCED_AT))
            names_files = any(is_image_name(cell) for row in rows for cell in row.cells.values())
            if not names_files and any(table.has_numbers(rows, name) for name in table.columns):
                return read_feature_table(table, ())
        raise MissingColumns(
            f"{str(rejection).removesuffix('.')}; for a table of features, "
            "name its labels with --set data.label_column=NAME."
        ) from None


def _tables_in(folder: Path) -> list[Path]:
    files = (path for path in sorted(folder.iterdir()) if not is_hidden(path.name))
    return [path for path in files if extension(path.name) in TABLE_EXTENSIONS and path.is_file()]


def _lone_table(path: Path) -> Path:
    if not path.is_dir():
        return path
    tables = _tables_in(path)
    tables = [table for table in tables if _is_manifest(table)] or tables
    if len(tables) != 1:
        raise FedflockError(f"{path} holds {len(tables)} CSV files: give the one that you mean.")
    return tables[0]


def _is_manifest(path: Path) -> bool:
    with suppress(MissingColumns):
        return bool(open_manifest(path))
    return False


def _stages_in(folder: Path) -> Table | None:
    """A `labels.csv` that is no manifest, beside recordings."""
    for path in _tables_in(folder):
        if fold(path.stem) == "labels" and not _is_manifest(path):
            try:
                return open_stages(path)
            except MissingColumns:
                if find_recordings(listing := list_folder(folder)) and not listing.images:
                    raise
    return None


def _read_folder(listing: Listing, layout: str | None) -> Catalogue:
    if layout is not None:
        listing.require_images()
        return _with_skipped(read_template(listing, layout), listing)

    tables, rejections = _find_tables(listing)
    if len(tables) > 1:
        raise FedflockError(
            f"{listing.root} can be read from {' or '.join(path.name for path in tables)}: "
            "give the file that you mean, or join manifests into one with a split column."
        )
    if tables:
        return _compare_with_folders(_read_file(tables[0]), listing)
    if not listing.images and any(path.is_dir() for path in find_recordings(listing)):
        raise FedflockError(
            f"{listing.root} holds signals but no labels.csv: "
            "add one with subject,label,start_s,end_s."
        )
    if rejections and not listing.images:
        if len(rejections) == 1:
            return _read_file(_lone_table(listing.root))
        raise rejections[0]
    listing.require_images()
    try:
        catalogue = _with_skipped(_read_images(listing), listing)
    except NoLabels:
        if rejections:  # The labels were probably meant to come from that file.
            raise rejections[0] from None
        refuse_missed_annotations(listing)
        raise
    labels = {sample.label for sample in catalogue.samples}
    if not rejections and all(names_a_kind(label) or part_on((label,)) for label in labels):
        refuse_missed_annotations(listing)
    if rejections and len(labels) == 1 and not is_common_label(*labels):
        raise rejections[0]  # The lone "label" is just the folder that the file's images are in.
    notes = [f"Not used as a manifest: {rejection}" for rejection in rejections]
    return replace(catalogue, notes=[*catalogue.notes, *notes])


def _find_tables(listing: Listing) -> tuple[list[Path], list[MissingColumns]]:
    """Sort the folder's own CSV files into those that hold a data set and the rest."""
    paths = {
        file.name: Path(file.path)
        for file in listing.others
        if not file.folders and extension(file.name) in TABLE_EXTENSIONS
    }
    if fer.VOTES_FILE in paths:
        paths.pop(fer.FACES_FILE, None)
    tables: list[Path] = []
    rejections: list[MissingColumns] = []
    for name, path in paths.items():
        try:
            if name.lower() not in (fer.FACES_FILE, fer.VOTES_FILE, "manifest.csv"):
                open_manifest(path)
            tables.append(path)
        except MissingColumns as rejection:
            rejections.append(rejection)
    return tables, rejections


def _read_images(listing: Listing) -> Catalogue:
    if folders := folders_of_distinct_sets(listing):
        return _read_as_sites(listing.root, folders)
    naming = recognise([image.name for image in listing.images])
    if naming is CK_PLUS and ck_plus.holds_sequences(listing):
        return ck_plus.read_sequences(listing)
    return read_published(listing, naming) if naming else read_class_folders(listing)


def _read_as_sites(root: Path, folders: list[str]) -> Catalogue:
    sets = {name: _read_images(list_folder(root / name)) for name in folders}
    return Catalogue(
        root,
        f"{', '.join(each.reading for each in sets.values())}, each a site",
        [replace(s, site=fold(name)) for name, each in sets.items() for s in each.samples],
        [Skipped(f"{name}/{file}", why) for name in sets for file, why in sets[name].skipped],
        [f"{name}: {note}" for name, each in sets.items() for note in each.notes],
    )


def _with_skipped(catalogue: Catalogue, listing: Listing) -> Catalogue:
    return replace(catalogue, skipped=[*listing.skipped, *catalogue.skipped])


def _compare_with_folders(catalogue: Catalogue, listing: Listing) -> Catalogue:
    """Stop where a table and the class folders beside it give an image different labels."""
    label_of = {sample.path: sample.label for sample in catalogue.samples}
    labels = set(label_of.values())
    unlisted = 0
    for image in listing.images:
        if image.path not in label_of:
            unlisted += 1
            continue
        named = labels.intersection(map(fold, image.folders))
        # Numbered folders are as likely to be people or sessions as classes.
        if named and label_of[image.path] not in named and not min(named).isdigit():
            raise FedflockError(
                f"{image.relative} is {label_of[image.path]} by the {catalogue.reading} and "
                f"{min(named)} by its folder: give the CSV file itself to follow the manifest, "
                'or a template such as --layout "{label}/*" to follow the folders.'
            )
    if not unlisted:
        return catalogue
    note = f"Reading the {catalogue.reading} leaves {unlisted:,} of the folder's images unused."
    return replace(catalogue, notes=[*catalogue.notes, note])
