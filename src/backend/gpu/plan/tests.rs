//! Plans need no device, so these tests cover adapters that the machine does not have.

use std::collections::BTreeSet;

use naga::back::{hlsl, msl, spv};
use naga::valid::{ValidationFlags, Validator};

use super::*;
use crate::backend::gpu::Tuning;
use crate::backend::gpu::shader::Resource;
use crate::backend::layout::Layout;
use crate::network::Activation::{self, *};
use crate::network::{Architecture, FitOptions, HashGrid, Loss, Optimizer, Work};

/// With 8×8 fragments it is an Apple GPU, and with 16×16 ones a Vulkan GPU.
fn create_capabilities(tuning: Tuning, half: bool, fragment_size: Option<usize>) -> Capabilities {
    let fragment =
        fragment_size.map(|size| Fragment { size, subgroup_size: 32, scalar_pointers: size == 8 });
    let max_compute_workgroup_storage_size = if fragment.is_some() { 32 << 10 } else { 16 << 10 };
    Capabilities {
        limits: wgpu::Limits { max_compute_workgroup_storage_size, ..Default::default() },
        tuning,
        half,
        member_count: 1,
        fragment,
    }
}

fn create_training_pass(
    row_count: usize,
    loss: Loss,
    targets: TargetKind,
    options: FitOptions,
) -> Pass {
    Pass {
        row_count,
        ..Pass::for_dataset(options.step_settings(loss), Work::Train, targets, false)
    }
}

fn create_stack(width: usize, depth: usize) -> Architecture {
    (0..depth).fold(Architecture::new(width), |network, _| network.layer(width, Relu))
}

fn create_network(widths: &[usize]) -> Architecture {
    Architecture::new(widths[0]).hidden(&widths[1..], Relu)
}

fn create_plain_pass(rows: usize) -> Pass {
    create_training_pass(rows, Loss::Mse, TargetKind::Values, FitOptions::default())
}

fn list_labels(
    architecture: &Architecture,
    pass: &Pass,
    capabilities: &Capabilities,
) -> Vec<String> {
    let plan = Plan::new(architecture, pass, capabilities).unwrap();
    plan.dispatches.into_iter().map(|dispatch| dispatch.label).collect()
}

#[test]
fn steps_take_few_dispatches() {
    for tuning in [Tuning::hardware(), Tuning::software()] {
        let capabilities = create_capabilities(tuning, false, None);
        let count =
            |architecture, pass: &Pass| list_labels(&architecture, pass, &capabilities).len();
        let clipped = FitOptions { clip: Some(1.0), ..Default::default() };
        let clipped = create_training_pass(256, Loss::Mse, TargetKind::Values, clipped);
        let predicting = Pass::for_prediction(256, false);
        for depth in 1..6 {
            assert!(count(create_stack(300, depth), &create_plain_pass(256)) <= 2 * depth + 3);
            assert_eq!(count(create_stack(128, depth), &create_plain_pass(256)), 3);
            assert_eq!(count(create_stack(128, depth), &clipped), 5);
            assert_eq!(count(create_stack(128, depth), &predicting), 1);
        }
    }
}

#[test]
fn hardware_fuses_the_last_layers_and_gathers_in_the_first_matmul() {
    let capabilities = create_capabilities(Tuning::hardware(), false, None);
    let labels = |widths: &[usize], rows| {
        list_labels(&create_network(widths), &create_plain_pass(rows), &capabilities)
    };
    let update = ["weight gradients", "optimizer"];
    assert_eq!(
        labels(&[784, 256, 256, 10], 256),
        [&["forward 1", "fused from 2"], &update[..]].concat()
    );
    assert_eq!(labels(&[100, 256, 256, 256, 2], 256), [&["fused"], &update[..]].concat());
    assert_eq!(labels(&[1000, 64, 10], 256), [&["fused"], &update[..]].concat());
    assert_eq!(labels(&[1024, 1024, 1024, 1024, 16], 1024).len(), 8);
}

#[test]
fn members_take_no_more_dispatches_than_one_network() {
    for tuning in [Tuning::hardware(), Tuning::software()] {
        let one = create_capabilities(tuning, false, None);
        let many = Capabilities { member_count: 32, ..one.clone() };
        for widths in [&[32, 128, 128, 2][..], &[784, 256, 10], &[100, 500, 500, 3]] {
            assert_eq!(
                list_labels(&create_network(widths), &create_plain_pass(256), &one),
                list_labels(&create_network(widths), &create_plain_pass(256), &many)
            );
        }
    }
}

#[test]
fn a_micro_batch_stays_within_the_tunings_work_limit() {
    let capabilities = create_capabilities(Tuning::hardware(), false, None);
    for widths in [&[1024, 1024, 1024, 1024, 16][..], &[4000, 4000, 4000, 2], &[500, 500]] {
        let (architecture, pass) = (create_network(widths), create_plain_pass(1 << 20));
        let rows = Plan::new(&architecture, &pass, &capabilities).unwrap().capacity;
        assert!(
            rows as f64 * architecture.training_flops()
                <= 1e9 * capabilities.tuning.micro_batch_gflop as f64
        );
    }
}

#[test]
fn too_few_storage_buffers_are_rejected_by_name() {
    let mut capabilities = create_capabilities(Tuning::hardware(), false, None);
    capabilities.limits.max_storage_buffers_per_shader_stage = 4;
    let error = Plan::new(&create_stack(8, 2), &create_plain_pass(8), &capabilities)
        .unwrap_err()
        .to_string();
    assert!(error.contains("7 storage buffers, but this GPU allows 4"), "{error}");
}

#[test]
fn the_uniform_array_is_as_long_as_the_network() {
    let capabilities = create_capabilities(Tuning::hardware(), false, None);
    for dispatch in
        Plan::new(&create_stack(8, 2), &create_plain_pass(8), &capabilities).unwrap().dispatches
    {
        assert!(dispatch.shader.render().contains("array<Layer, 3>"));
    }
}

/// Every template, in every form that its settings can give it.
fn render_every_shader() -> BTreeSet<String> {
    let all = Activation::ALL
        .iter()
        .fold(Architecture::new(3).frequency_encoding(2), |network, &activation| {
            network.layer(8, activation)
        });
    let options = FitOptions {
        dropout: vec![0.1],
        clip: Some(1.0),
        class_weights: vec![1.0; 8],
        ..Default::default()
    };
    let mut rich = create_training_pass(64, Loss::CrossEntropy, TargetKind::Classes, options);
    rich.scoring.iter_mut().for_each(|scoring| scoring.is_weighted = true);
    let mut embedded = create_training_pass(
        64,
        Loss::Mse,
        TargetKind::Gradients,
        FitOptions { optimizer: Optimizer::SGD, ..Default::default() },
    );
    embedded
        .scoring
        .iter_mut()
        .for_each(|scoring| (scoring.has_order, scoring.has_input_gradients) = (false, true));
    let predicting = Pass::for_prediction(64, true);

    let (mut sources, mut singles) = (BTreeSet::new(), Vec::new());
    let mut add = |architecture: &Architecture, pass: &Pass, capabilities: &Capabilities| {
        // All fused, fused after the first layer, and layered.
        for fused_weights in [usize::MAX, 64, 0] {
            let mut tuning = Tuning { fused_weights, ..capabilities.tuning.clone() };
            tuning.cooperative_fused.retain(|_| fused_weights == usize::MAX);
            let capabilities = Capabilities { tuning, ..capabilities.clone() };
            for dispatch in Plan::new(architecture, pass, &capabilities).unwrap().dispatches {
                sources.insert(dispatch.shader.render());
            }
        }
    };
    for (half, fragment_size) in [(false, None), (true, None), (true, Some(8)), (true, Some(16))] {
        for pass in [&rich, &embedded, &predicting] {
            add(&all, pass, &create_capabilities(Tuning::hardware(), half, fragment_size));
            add(
                &create_network(&[30, 8, 8]),
                pass,
                &create_capabilities(Tuning::hardware(), half, fragment_size),
            );
        }
        let on_grid =
            Architecture::new(3).hash_grid(HashGrid::new(2)).layer(8, Relu).layer(8, Relu);
        let members = Capabilities {
            member_count: 3,
            ..create_capabilities(Tuning::hardware(), half, fragment_size)
        };
        for pass in [&rich, &predicting] {
            add(&on_grid, pass, &members);
            add(&create_network(&[30, 8, 8]), pass, &members);
        }
        for tuning in crate::tune::one_tile_tunings() {
            let mut capabilities = create_capabilities(tuning, half, fragment_size);
            capabilities.limits.max_compute_workgroup_storage_size = 64 << 10;
            add(&create_network(&[30, 8, 8]), &rich, &capabilities);
        }
    }
    for (tuning, fragment_size) in
        crate::tune::list_cooperative_tunings().into_iter().zip([8, 16].into_iter().cycle())
    {
        add(
            &create_network(&[30, 8, 8]),
            &rich,
            &create_capabilities(tuning, true, Some(fragment_size)),
        );
    }
    // Every kind of grid: swept, updated by its rows, and in micro-batches.
    for (dimensions, features, rows, half) in
        [(1, 8, 64, true), (2, 2, 4, false), (3, 1, 1 << 17, true), (4, 4, 4, false)]
    {
        let grid = HashGrid { features, levels: 3, ..HashGrid::new(dimensions) };
        let architecture = Architecture::new(dimensions + dimensions % 2)
            .hash_grid(grid)
            .layer(8, Relu)
            .layer(8, Relu);
        let capabilities =
            create_capabilities(Tuning::hardware(), half, (dimensions == 1).then_some(8));
        let mut checked =
            create_training_pass(rows, Loss::Mse, TargetKind::Values, FitOptions::default());
        checked
            .scoring
            .iter_mut()
            .for_each(|scoring| (scoring.has_order, scoring.is_weighted) = (false, true));
        let mut frozen = embedded.clone();
        frozen.scoring.iter_mut().for_each(|scoring| {
            (scoring.work, scoring.targets) = (Work::InputGradients, TargetKind::Ones)
        });
        for pass in [&create_plain_pass(rows), &checked, &frozen] {
            add(&architecture, pass, &capabilities);
        }
        let (layout, plan) = (
            Layout::for_gpu(&architecture),
            Plan::new(&architecture, &checked, &capabilities).unwrap(),
        );
        let counters = [Resource::LiveRowCount, Resource::RowWeights].into_iter().take(dimensions);
        singles.extend([
            plan.plan_row_counting(&layout, &capabilities, counters, half),
            Plan::for_average(&layout, &capabilities),
        ]);
    }
    let optimizers = [
        Optimizer::ADAM,
        Optimizer::ADAMW,
        Optimizer { momentum: 0.9, nesterov: true, ..Optimizer::SGD },
    ];
    for (&loss, &optimizer) in Loss::ALL.iter().zip(optimizers.iter().cycle()) {
        for (targets, outputs, work) in [
            (TargetKind::Classes, 1, Work::Train),
            (TargetKind::Values, 100, Work::Train),
            (TargetKind::Classes, 100, Work::Evaluate),
            (TargetKind::MaskedValues, 100, Work::Train),
        ] {
            let mut pass = create_training_pass(
                64,
                loss,
                targets,
                FitOptions { optimizer, ..Default::default() },
            );
            pass.scoring.iter_mut().for_each(|scoring| scoring.work = work);
            add(
                &create_stack(outputs, 1),
                &pass,
                &create_capabilities(Tuning::hardware(), false, None),
            );
        }
    }
    sources.extend(singles.iter().map(|plan| plan.dispatches[0].shader.render()));
    sources.extend(crate::backend::gpu::driver::render_feed_shaders());
    sources
}

/// naga passes a fragment's pointer and stride to Metal unchanged, and Metal counts both in scalars.
fn assert_fragments_address_scalars(module: &naga::Module, info: &naga::valid::ModuleInfo) {
    let functions = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    for (function, info) in
        functions.chain([(&module.entry_points[0].function, info.get_entry_point(0))])
    {
        let (mut blocks, mut accesses) = (vec![&function.body], Vec::new());
        while let Some(block) = blocks.pop() {
            for statement in block {
                match statement {
                    naga::Statement::CooperativeStore { data, .. } => accesses.push(data),
                    naga::Statement::Block(body) | naga::Statement::Loop { body, .. } => {
                        blocks.push(body)
                    }
                    _ => {}
                }
            }
        }
        for (_, expression) in function.expressions.iter() {
            if let naga::Expression::CooperativeLoad { data, .. } = expression {
                accesses.push(data);
            }
        }
        for access in accesses {
            let pointee =
                info[access.pointer].ty.inner_with(&module.types).pointer_base_type().unwrap();
            assert!(matches!(pointee.inner_with(&module.types), naga::TypeInner::Scalar(_)));
            let stride = &function.expressions[access.stride];
            assert!(
                matches!(stride, naga::Expression::Literal(naga::Literal::U32(8..))),
                "{stride:?}"
            );
        }
    }
}

#[test]
fn a_narrow_network_in_f16_takes_one_fused_dispatch_and_little_storage() {
    for size in [8, 16] {
        let capabilities = create_capabilities(Tuning::hardware(), true, Some(size));
        for widths in [
            &[32, 64, 64, 64, 4][..],
            &[3, 50, 7],
            &[32, 128, 128, 2],
            &[9, 64, 64, 64, 64, 64, 64, 1],
        ] {
            let labels = |pass| list_labels(&create_network(widths), &pass, &capabilities);
            assert_eq!(
                labels(create_plain_pass(16_384)),
                ["fused cooperative", "optimizer"],
                "{widths:?}"
            );
            assert_eq!(labels(Pass::for_prediction(16_384, false)), ["fused cooperative"]);
        }
        let narrow = create_network(&[32, 64, 64, 64, 4]);
        let plan = Plan::new(&narrow, &create_plain_pass(262_144), &capabilities).unwrap();
        let bytes = plan.estimate_bytes_per_row(&Layout::for_gpu(&narrow), 262_144);
        // A row's inputs, targets and index take 148 bytes.
        assert!((148.0..400.0).contains(&bytes), "{bytes}");
        for widths in [&[784, 64, 10][..], &[32, 129, 2], &[32, 128, 128, 128, 128, 2]] {
            assert!(
                list_labels(&create_network(widths), &create_plain_pass(256), &capabilities)
                    .contains(&"weight gradients".into())
            );
        }
    }
}

/// `benches/kernels/report.py --cooperative` compiles the files that this leaves, since no software
/// adapter has 16×16 fragments.
#[test]
fn kernels_for_rdna3_translate_to_spirv() {
    let mut capabilities = create_capabilities(Tuning::hardware(), true, None);
    capabilities.fragment = Some(Fragment { size: 16, subgroup_size: 64, scalar_pointers: false });
    capabilities.limits.max_compute_workgroup_storage_size = 64 << 10;
    capabilities.limits.max_compute_invocations_per_workgroup = 1024;
    capabilities.limits.max_compute_workgroup_size_x = 1024;
    let mut cases = Vec::from_iter(crate::bench::WORKLOADS.map(|(name, widths, batch, loss)| {
        (name, create_network(widths), batch, loss, FitOptions::default())
    }));
    let grid = Architecture::new(2).hash_grid(HashGrid::new(2)).hidden(&[64, 64, 3], Relu);
    let smooth = Architecture::new(40).hidden(&[64, 64, 10], Silu);
    let dropout = FitOptions { dropout: vec![0.1], ..Default::default() };
    cases.extend([
        ("grid", grid, 262_144, Loss::Mse, FitOptions::default()),
        ("dropout", smooth, 16_384, Loss::CrossEntropy, dropout),
        ("deep", create_network(&[32, 128, 128, 128, 4]), 16_384, Loss::Mse, FitOptions::default()),
        ("large", create_stack(2048, 2), 512, Loss::Mse, FitOptions::default()),
    ]);
    for (name, architecture, batch, loss, options) in cases {
        let targets = if loss == Loss::Mse { TargetKind::Values } else { TargetKind::Classes };
        let training = create_training_pass(batch, loss, targets, options);
        for (purpose, pass) in
            [("train", training), ("predict", Pass::for_prediction(batch, false))]
        {
            let mut dispatches = Plan::new(&architecture, &pass, &capabilities).unwrap().dispatches;
            dispatches.retain(|dispatch| dispatch.shader.fragment.is_some());
            assert!(!dispatches.is_empty(), "{name}");
            for Dispatch { label, shader, .. } in dispatches {
                let words =
                    translate_to_spirv(&naga::front::wgsl::parse_str(&shader.render()).unwrap());
                if let Some(directory) = std::env::var_os("MLP_SPIRV_DIRECTORY") {
                    let path = std::path::Path::new(&directory)
                        .join(format!("{name}, {purpose}, {label}.spv"));
                    std::fs::write(path, bytemuck::cast_slice(&words)).unwrap();
                }
            }
        }
    }
}

/// With the options that wgpu uses for these kernels on hardware.
fn translate_to_spirv(module: &naga::Module) -> Vec<u32> {
    let info =
        Validator::new(ValidationFlags::all(), spv::supported_capabilities()).validate(module);
    let options = spv::Options {
        lang_version: (1, 6),
        force_loop_bounding: false,
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        ..Default::default()
    };
    spv::write_vec(module, &info.unwrap(), &options, None).unwrap()
}

#[test]
fn every_shader_translates_to_spirv_msl_and_hlsl() {
    for (index, source) in render_every_shader().into_iter().enumerate() {
        // `web/tests/tint.js` passes these to Chrome's compiler.
        if let Some(directory) = std::env::var_os("MLP_SHADER_DIRECTORY") {
            std::fs::write(std::path::Path::new(&directory).join(format!("{index}.wgsl")), &source)
                .unwrap();
        }
        let module = naga::front::wgsl::parse_str(&source)
            .unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)));
        let validate = |capabilities| {
            let checked = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
            checked.unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)))
        };
        validate(spv::supported_capabilities());
        assert!(!translate_to_spirv(&module).is_empty());
        // Metal has only 8×8 cooperative matrices, and DX12 has none.
        if !source.contains("coop_mat16x16") {
            assert_fragments_address_scalars(&module, &validate(msl::supported_capabilities()));
            let options = msl::Options { lang_version: (2, 3), ..Default::default() };
            let (_, info) = msl::write_string(
                &module,
                &validate(msl::supported_capabilities()),
                &options,
                &Default::default(),
            )
            .unwrap();
            assert!(info.entry_point_names.iter().all(|name| name.is_ok()));
        }
        if !source.contains("coop_mat") {
            let (mut text, pipeline) = (String::new(), Default::default());
            let options =
                hlsl::Options { shader_model: hlsl::ShaderModel::V6_2, ..Default::default() };
            let info = hlsl::Writer::new(&mut text, &options, &pipeline).write(
                &module,
                &validate(hlsl::supported_capabilities()),
                None,
            );
            assert!(info.unwrap().entry_point_names.iter().all(|name| name.is_ok()));
            // HLSL has no built-in for a grid's size, and naga's stand-in is right only inside the
            // entry point. So a workgroup's number must come from its id and a constant.
            if source.contains("fn get_workgroup_index") {
                let rest = text.split("uint get_workgroup_index(uint3 id").nth(1).unwrap();
                let body = rest.split('}').next().unwrap();
                assert!(body.contains(".y * 32768u) + id"), "{body}");
            }
            assert!(!text.contains("_NagaConstants") && !source.contains("num_workgroups"));
        }
    }
}
