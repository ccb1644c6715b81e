"""wlrun reads the HDF5 files of PyTables, pandas, netCDF4 and anndata."""

import os
from unittest import mock

import h5py
import numpy as np
import pandas as pd
import pytest
import tables
from conftest import checksum

# netCDF4 sets HDF5_PLUGIN_PATH, and h5py would then load filters that were built for another libhdf5.
with mock.patch.dict(os.environ):
    import netCDF4


@pytest.mark.parametrize("library", ["zlib", "blosc:zstd"])
def test_pytables_arrays(existing, array, library):
    with tables.open_file(existing / "a.h5", "w") as file:
        file.create_earray("/", "x", obj=array, filters=tables.Filters(5, library))
    existing.agrees(array)


def test_pytables_lists(existing, blobs):
    with tables.open_file(existing / "a.h5", "w") as file:
        lists = file.create_vlarray("/", "x", tables.VLStringAtom(), filters=tables.Filters(5))
        for blob in blobs:
            lists.append(blob)
    existing.agrees(blobs)


def test_the_search_index_of_a_table_is_no_sample(existing):
    frame = pd.DataFrame({"a": np.arange(500), "b": np.random.default_rng(1).random(500)})
    frame.to_hdf(existing / "a.h5", key="frame", format="table", data_columns=True)
    with tables.open_file(existing / "a.h5") as file:
        rows = file.root.frame.table[:]
    phase = existing.read()
    assert (phase["samples"], phase["checksum"]) == (500, checksum(row.tobytes() for row in rows))


def test_netcdf_dimensions_without_values_are_passed_over(existing, array):
    with netCDF4.Dataset(existing / "a.nc", "w") as file:
        for name, size in [("time", None), ("y", array.shape[1]), ("x", array.shape[2])]:
            file.createDimension(name, size)
        file.createVariable("heat", "f4", ("time", "y", "x"), compression="zlib")[:] = array
    existing.agrees(array)


@pytest.mark.parametrize("attributes", [0, 30], ids=["in the header", "in a heap"])
@pytest.mark.parametrize("is_attached", [True, False])
@pytest.mark.parametrize("length", [1, 6])
def test_netcdf_variables_join_along_one_dimension(existing, length, is_attached, attributes):
    """All dimensions have the same length. The fields along `lat` hold less than those along `time`."""
    generator = np.random.default_rng(1)
    axes = {"time": ["time"], "lat": ["lat"], "lon": ["lon"], "crs": [], "height": ["lat", "lon"]}
    axes |= {"heat": ["time", "lat", "lon"], "sea/wind": ["time", "station"], "depth": ["station"]}
    with netCDF4.Dataset(existing / "a.nc", "w") as file:
        for name in ("lat", "lon", "time", "station"):
            file.createDimension(name, None if name == "time" else length)
        for name, dimensions in axes.items():
            variable = file.createVariable(name, "f8" if name == "heat" else "f4", dimensions)
            variable[...] = generator.random([length] * len(dimensions))
            variable.setncatts({f"remark{number}": "text" for number in range(attributes)})
    with netCDF4.Dataset(existing / "a.nc") as file:
        along_time = [file[name][:].data for name in axes if file[name].dimensions[:1] == ("time",)]
    if not is_attached:
        # netCDF's flag NC_NODIMSCALE_ATTACH leaves only the dimensions' numbers.
        with h5py.File(existing / "a.nc", "a") as file:
            for name in axes:
                file[name].attrs.pop("DIMENSION_LIST", None)
    phase = existing.read()
    assert (phase["samples"], phase["bytes"]) == (length, sum(array.nbytes for array in along_time))
    assert phase["checksum"] == checksum(row.tobytes() for array in along_time for row in array)
    assert f"`lat` (shape [{length}], along `lat`)" in existing.inspect()["notes"][1]
    assert existing.read(fields='arrays = ["time", "lat"]')["bytes"] == 8 * length


def test_dimension_scales_of_h5py(existing):
    """An array without scales joins by its length, and two scales of one axis are one dimension."""
    arrays = {name: np.arange(5) + number for number, name in enumerate(["id", "name", "label", "weight", "column"])}
    arrays["x"] = np.arange(25).reshape(5, 5)
    with h5py.File(existing / "a.h5", "w") as file:
        file.update(arrays)
        for array, axis, scale in [("x", 0, "id"), ("x", 0, "name"), ("x", 1, "column"), ("weight", 0, "name")]:
            file[scale].make_scale()
            file[array].dims[axis].attach_scale(file[scale])
    del arrays["column"]
    assert existing.read()["checksum"] == checksum(row.tobytes() for array in arrays.values() for row in array)


@pytest.mark.parametrize("settings", [{}, {"chunks": (7,)}, {"chunks": (5,), "compression": "gzip"}])
def test_a_sample_of_a_sparse_matrix_is_a_row(existing, settings):
    """anndata stores a CSR matrix like this, beside one value for each row."""
    generator = np.random.default_rng(1)
    dense = generator.random((60, 30), "f4") * (generator.random((60, 30)) < 0.3)
    dense[[0, 20, 21, 59]] = 0
    indices = [np.flatnonzero(row).astype("i4") for row in dense]
    values = [row[row != 0] for row in dense]
    labels = np.arange(60, dtype="i2")
    with h5py.File(existing / "a.h5ad", "w") as file:
        file.create_dataset("X/data", data=np.concatenate(values), **settings)
        file.create_dataset("X/indices", data=np.concatenate(indices), **settings)
        file.create_dataset("X/indptr", data=np.cumsum([0, *map(len, values)]), **settings)
        file["obs/label"] = labels
    expected = checksum(part.tobytes() for part in [*values, *indices, *labels])
    for stream in ("data", "data | samples | shuffle", "data | chunks"):
        phase = existing.read(stream)
        assert (phase["samples"], phase["checksum"]) == (60, expected)
    assert existing.read(fields='arrays = ["X/data"]')["samples"] == np.count_nonzero(dense)
