//! The peripherals that are code. A new one is a file here and a [`ModelKind`].

mod clint;
mod cmsdk_dual_timer;
mod cmsdk_timer;
mod cmsdk_uart;
mod nrf_gpio;
mod nrf_timer;
mod nrf_uart;
mod ns16550;
mod plic;
mod sifive_test;
mod sse_timer;
mod stm32_gpio;
mod stm32_timer;
mod stm32_usart;
mod stm32f1_usart;

pub(super) use self::clint::MTIME;
use super::model::Model;
use crate::board::ModelKind;

/// A model as it is after a reset. `bits` is the width of a counter.
pub(super) fn create(kind: ModelKind, bits: u32) -> Box<dyn Model> {
    match kind {
        ModelKind::CmsdkUart => Box::<cmsdk_uart::CmsdkUart>::default(),
        ModelKind::Ns16550 => Box::new(ns16550::Ns16550::new()),
        ModelKind::Stm32Usart => Box::<stm32_usart::Stm32Usart>::default(),
        ModelKind::Stm32f1Usart => Box::<stm32f1_usart::Stm32f1Usart>::default(),
        ModelKind::NrfUart => Box::new(nrf_uart::NrfUart::new()),
        ModelKind::CmsdkTimer => Box::<cmsdk_timer::CmsdkTimer>::default(),
        ModelKind::CmsdkDualTimer => Box::<cmsdk_dual_timer::CmsdkDualTimer>::default(),
        ModelKind::SseTimer => Box::<sse_timer::SseTimer>::default(),
        ModelKind::Stm32Timer => Box::new(stm32_timer::Stm32Timer::new(bits)),
        ModelKind::NrfTimer => Box::new(nrf_timer::NrfTimer::new(bits)),
        ModelKind::Stm32Gpio => Box::<stm32_gpio::Stm32Gpio>::default(),
        ModelKind::NrfGpio => Box::<nrf_gpio::NrfGpio>::default(),
        ModelKind::Clint => Box::<clint::Clint>::default(),
        ModelKind::Plic => Box::<plic::Plic>::default(),
        ModelKind::SifiveTest => Box::<sifive_test::SifiveTest>::default(),
    }
}
