use std::sync::Arc;

use candle_core::{
    Device, Tensor,
    quantized::{GgmlDType, GgmlDType::*, QTensor},
};
use memmap2::MmapMut;

use super::{Activations, Encoding, Isa, Matrix, PANEL, kernels};

fn random(count: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.f32() * 2.0 - 1.0).collect()
}

#[track_caller]
fn assert_close(ours: impl IntoIterator<Item = f32>, exact: &[f32], tolerance: f32, case: &str) {
    let ours: Vec<_> = ours.into_iter().collect();
    assert_eq!(ours.len(), exact.len(), "{case}");
    for (ours, exact) in ours.iter().zip(exact) {
        assert!((ours - exact).abs() <= tolerance, "{case}: {ours} for {exact}");
    }
}

/// A matrix, and the floats that candle decodes it to.
fn matrix(dtype: GgmlDType, number: u32, shape: [usize; 2]) -> (Matrix, Vec<Vec<f32>>) {
    let values = Tensor::from_vec(random(shape[0] * shape[1], 99), &shape, &Device::Cpu).unwrap();
    let stored = QTensor::quantize(&values, dtype).unwrap();
    let bytes = stored.data().unwrap();
    // Nothing need be aligned.
    let offset = 1;
    let mut file = MmapMut::map_anon(offset + bytes.len()).unwrap();
    file[offset..].copy_from_slice(&bytes);
    let matrix = Matrix::new(
        Arc::new(file.make_read_only().unwrap()),
        offset,
        Encoding::from_gguf(number).unwrap(),
        shape,
    );
    (matrix.unwrap(), stored.dequantize(&Device::Cpu).unwrap().to_vec2().unwrap())
}

#[test]
fn products_equal_plain_sums_in_every_format_on_every_instruction_set() {
    // Sizes that leave a remainder at each level of tiling. Each type has its number in GGUF.
    let floats = [(F32, 0), (F16, 1), (BF16, 30)].map(|dtype| (dtype, 536, 1e-4));
    let blocks =
        [(Q4_0, 2), (Q4_1, 3), (Q5_0, 6), (Q5_1, 7), (Q8_0, 8)].map(|dtype| (dtype, 544, 1e-4));
    // Against a lone token, these round its features to 8 bits.
    let k_quants =
        [(Q2K, 10), (Q3K, 11), (Q4K, 12), (Q5K, 13), (Q6K, 14)].map(|dtype| (dtype, 768, 0.2));
    for ((dtype, number), columns, tolerance) in [&floats[..], &blocks, &k_quants].concat() {
        let (matrix, rows) = matrix(dtype, number, [65, columns]);
        let tokens: Vec<_> =
            (0..2 * PANEL + 3).map(|token| random(columns, token as u64)).collect();
        let mut prompt = Activations::<PANEL>::zeros(tokens.len(), columns);
        for (index, token) in tokens.iter().enumerate() {
            prompt.set_token(index, token.iter().copied());
        }
        let mut few = Activations::<1>::zeros(tokens.len(), columns);
        for (index, token) in tokens.iter().enumerate() {
            few.set_token(index, token.iter().copied());
        }
        for isa in Isa::all() {
            let in_turn = matrix.apply(isa, &few);
            let (case, together) = (format!("{dtype:?} on {isa:?}"), matrix.apply(isa, &prompt));
            assert_close(matrix.row(isa, 58), &rows[58], 1e-6, &case);
            for (index, token) in tokens.iter().enumerate() {
                let dot = |row: &Vec<f32>| row.iter().zip(token).map(|(w, x)| w * x).sum();
                let exact: Vec<f32> = rows.iter().map(dot).collect();
                assert_close(together.token(index, 0), &exact, 1e-4, &case);
                assert_close(in_turn.token(index, 0), &exact, tolerance, &case);
                let chosen = matrix.apply_rows(isa, &[64, 3], token);
                assert_close(chosen, &[exact[64], exact[3]], 1e-4, &case);
            }
        }
    }
}

#[test]
fn functions_of_exp_equal_the_standard_librarys() {
    let mut scores: Vec<_> = random(37, 2).iter().map(|x| x * 12.0).collect();
    scores.extend([-500.0, -61.0, 0.0]);
    let total: f32 = scores.iter().map(|x| (x * 0.5).exp()).sum();
    let shares: Vec<_> = scores.iter().map(|x| (x * 0.5).exp() / total).collect();
    let gates = [&scores[..], &[500.0]].concat();
    let gated: Vec<_> = gates.iter().map(|x| x / (1.0 + (-x).exp()) * 2.0).collect();

    for isa in Isa::all() {
        let mut alone = scores.clone();
        kernels::softmax(isa, &mut alone, 0.5);
        assert_close(alone, &shares, 1e-6, "softmax");
        let mut panel: Vec<_> = scores.iter().map(|&score| [score; PANEL]).collect();
        kernels::softmax_panel(isa, &mut panel, 0.5);
        assert_close(panel.iter().map(|line| line[PANEL - 1]), &shares, 1e-6, "softmax_panel");
        let mut ours = gates.clone();
        kernels::swiglu(isa, &mut ours, &[2.0; 41]);
        assert_close(ours, &gated, 1e-5, "swiglu");
    }
}
