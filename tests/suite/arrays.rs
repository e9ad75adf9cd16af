//! Arrays, their views and `.npy` files.

use kerneline::ir::{Scalar, Type};
use kerneline::runtime::{Api, Error, HostArray, NdArray, Npy, Order};

use crate::support;

fn ints(array: kerneline::runtime::Result<NdArray>) -> Vec<i32> {
    array.unwrap().to_vec().unwrap()
}

#[test]
fn views_read_and_write_the_elements_that_they_name() {
    let Some(device) = support::device(Api::Es) else { return };
    let grid = device.array(&[3, 4], &Vec::from_iter(0..12)).unwrap();
    assert_eq!(ints(grid.slice(0, 1..)), [4, 5, 6, 7, 8, 9, 10, 11]);
    assert_eq!(ints(grid.at(1, 2)), [2, 6, 10]);
    assert_eq!(ints(grid.step_by(1, -2)), [3, 1, 7, 5, 11, 9]);
    assert_eq!(ints(grid.transposed().slice(0, ..2)), [0, 4, 8, 1, 5, 9]);
    assert_eq!(
        ints(grid.reshaped(&[2, 2, 3]).unwrap().permuted(&[2, 0, 1]).unwrap().at(0, 1)),
        [1, 4, 7, 10]
    );
    assert_eq!(ints(grid.slice(1, 4..)), [0; 0]);
    assert_eq!(ints(grid.at(0, 2).unwrap().at(0, 1)), [9]);

    grid.at(1, 1).unwrap().assign(&HostArray::new(&[3], Order::C, &[-1, -2, -3]).unwrap()).unwrap();
    assert_eq!(ints(Ok(grid)), [0, -1, 2, 3, 4, -2, 6, 7, 8, -3, 10, 11]);
}

#[test]
fn mistakes_with_arrays_are_errors() {
    let Some(device) = support::device(Api::Es) else { return };
    let grid = device.zeros::<f32>(&[3, 4]).unwrap();
    let views = [grid.slice(0, 2..5), grid.at(2, 0), grid.step_by(0, 0), grid.permuted(&[0, 0])];
    assert!(views.iter().all(|view| matches!(view, Err(Error::Argument(_)))));
    assert!(grid.transposed().reshaped(&[12]).is_err());
    assert_eq!(grid.to_vec::<i32>().unwrap_err().to_string(), "the array holds f32, not i32");
    assert!(matches!(device.array(&[2, 2], &[1.0_f32]), Err(Error::Argument(_))));
    assert!(matches!(device.zeros::<f32>(&[1 << 30]), Err(Error::Limit(_))));
    assert!(matches!(device.zeros::<f32>(&[usize::MAX, 2]), Err(Error::Limit(_))));
}

#[test]
fn a_vec3_takes_four_words() {
    let points = HostArray::new(&[2], Order::C, &[[1_u32, 2, 3], [4, 5, 6]]).unwrap();
    assert_eq!(points.words(), [1, 2, 3, 0, 4, 5, 6, 0]);
    let mut file = Vec::new();
    points.write_npy(&mut file).unwrap();
    let read = Npy::read(&file[..]).unwrap();
    assert_eq!(read.shape(), [2, 3]);
    assert_eq!(read.to_array(Type::vector(Scalar::U32, 3)).unwrap(), points);
}

/// A `.npy` file with this header and data.
pub fn npy_file(dtype: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn converted(dtype: &str, data: &[u8], to: Type) -> Result<Vec<u32>, String> {
    let npy = Npy::read(&npy_file(dtype, false, "()", data)[..]).map_err(|e| e.to_string())?;
    Ok(npy.to_array(to).map_err(|e| e.to_string())?.words().to_vec())
}

#[test]
fn numpys_defaults_are_converted() {
    let data: Vec<u8> =
        [1.0_f64, 4.0, 2.0, 5.0, 3.0, 0.1].iter().flat_map(|x| x.to_be_bytes()).collect();
    let npy = Npy::read(&npy_file(">f8", true, "(2, 3)", &data)[..]).unwrap();
    let array = npy.to_array(Type::F32).unwrap();
    assert_eq!((npy.dtype().as_str(), array.order()), ("float64", Order::Fortran));
    assert_eq!(array.to_vec::<f32>().unwrap(), [1.0, 2.0, 3.0, 4.0, 5.0, 0.1]);

    assert_eq!(converted("<i8", &(-5_i64).to_le_bytes(), Type::I32), Ok(vec![-5_i32 as u32]));
    assert_eq!(converted("|i1", &[0xff], Type::F32), Ok(vec![(-1.0_f32).to_bits()]));
    assert_eq!(converted("<f2", &[0x00, 0xbe], Type::F32), Ok(vec![(-1.5_f32).to_bits()]));
    assert_eq!(converted("|b1", &[1], Type::U32), Ok(vec![1]));
}

#[test]
fn numbers_that_do_not_fit_are_refused() {
    let refusals = [
        ("<i8", (1_i64 << 31).to_le_bytes(), Type::I32, "2147483648"),
        ("<i8", (-1_i64).to_le_bytes(), Type::U32, "-1"),
        ("<i8", 16_777_217_i64.to_le_bytes(), Type::F32, "16777217"),
        ("<f8", 1e300_f64.to_le_bytes(), Type::F32, "1e300"),
        ("<f8", 0.5_f64.to_le_bytes(), Type::I32, "0.5"),
        ("<f8", f64::NAN.to_le_bytes(), Type::I32, "NaN"),
    ];
    for (dtype, data, to, number) in refusals {
        let expected = format!("it holds {number}, which doesn't fit in {to}");
        assert_eq!(converted(dtype, &data, to), Err(expected));
    }
}

#[test]
fn damaged_files_are_errors() {
    let good = npy_file("<f4", false, "(2,)", &[0; 8]);
    assert!((0..good.len()).all(|length| Npy::read(&good[..length]).is_err()));
    for (dtype, shape) in [
        ("<f4", "(4294967296, 4294967296)"),
        ("<f4", "(-1,)"),
        ("<f4", &"(".repeat(5000)),
        ("<c8", "(1,)"),
        ("|O", "(1,)"),
    ] {
        assert!(Npy::read(&npy_file(dtype, false, shape, &[0; 8])[..]).is_err(), "{dtype} {shape}");
    }
}

#[cfg(feature = "ndarray")]
#[test]
fn the_ndarray_crate_converts_both_ways() {
    let Some(device) = support::device(Api::Es) else { return };
    let matrix = ndarray::array![[1, 2, 3], [4, 5, 6]];
    for view in [matrix.view(), matrix.t(), matrix.slice(ndarray::s![.., ..;-2])] {
        let uploaded = device.from_ndarray(&view).unwrap();
        assert_eq!(uploaded.to_ndarray::<i32>().unwrap(), view.into_dyn());
    }
    assert!(device.from_ndarray(&matrix.t()).unwrap().is_contiguous(Order::Fortran));
}
